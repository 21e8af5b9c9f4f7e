"""The console: the web pages on which an operator inspects models and their recommendations.

`site.py` lists the routes. Pages are rendered on the server, and each works without JavaScript.
"""
