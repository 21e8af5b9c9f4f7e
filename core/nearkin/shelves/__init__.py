"""Models for the shelves, or kinds of list, other than "for you". Each is fitted from the log.

They cover best sellers, trending and new items, bought together, buy again, and popularity by
context and by user attributes. None depends on the embedding method.
"""
