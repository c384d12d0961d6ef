"""OpenAI's Chat Completions and Responses APIs, and the servers that imitate them."""
