"""The one way in which a list is made: a query, retrievers, features, a ranker, rules, a page."""
