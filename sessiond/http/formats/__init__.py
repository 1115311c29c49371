"""OpenAI's two formats from a server's side: a reader of requests and a writer of replies each."""
