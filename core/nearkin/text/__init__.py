"""Text search over the items' titles and attributes.

An item is indexed through `documents`, `tokens` and `bm25`, into an `index` that consists of
`postings` and a `lexicon`. A query goes through `parsing` and `matching`, which see that index
through a `reader`. For search by meaning, an `encoder` turns the same documents into `vectors`.
"""
