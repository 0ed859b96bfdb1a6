"""The rules of the API that its description gives in words, since JSON Schema has no way to."""
