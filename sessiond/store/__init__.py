"""Tables, queries, locks and the text index. The only package that knows SQLAlchemy.

Query modules hold plain functions of a connection; `Database.read` and `Database.write` run them.
"""
