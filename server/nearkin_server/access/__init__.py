"""Who may do what: keys, TLS, and the console's sessions."""
