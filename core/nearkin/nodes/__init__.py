"""Plain graphs: their node vectors, the tasks that judge those, and a picture of them."""
