"""Decide from a name, such as that of a variable or an option, whether its value is a secret."""

import re

from hotloop.text import split_name

_SHORTEST_SECRET = 4

_SURE = {"password", "passwd", "pw", "passphrase", "secret", "apikey", "authorization", "credential", "credentials"}
# These are also the key of a dictionary, the token of a language model, and so on. The value must decide.
_UNSURE = {"key", "keys", "token", "tokens", "auth", "pass", "pwd", "webhook", "cookie", "signature", "sig"}
# Any of these settles it, as in `api_key`, `HF_TOKEN` and `login(key=...)`.
_SERVICES = {"api", "access", "private", "login", "auth", "bearer", "bot", "db", "smtp", "license"}
_SERVICES |= {"wandb", "comet", "neptune", "hf", "aws", "openai", "github", "slack", "telegram", "discord"}
# A name that ends in one of these says where a secret is, as `token_file` does.
_POINTERS = {"file", "path", "dir", "env", "var", "name", "type", "mode", "header", "prompt", "sock"}

_WORD = r"(?:[A-Z]?[a-z]{1,16}\d{0,2}|(?:[A-Z][a-z]{1,12}){2,4}|[A-Z]{1,3}|LEFT|RIGHT|DOWN|SPACE|FIRE|NOOP|\d{1,2})"
_WORDS = re.compile(rf"[^\w\s]{{0,2}}{_WORD}(?:[ _./:-]+{_WORD})*[^\w\s]{{0,2}}")


def is_secret(name: str, value: str) -> bool:
    """Say whether `value` is a secret, given what it is called."""
    words = split_name(name)
    if not words or words[-1] in _POINTERS or len(value) < _SHORTEST_SECRET:
        return False
    if any(word in _SURE or word.endswith("password") for word in words):
        return True
    unsure = _UNSURE.intersection(words)
    if not unsure:
        return False
    if any(_SERVICES.intersection(words) - {word} for word in unsure):
        return True
    is_number = value.replace(".", "").isdigit()
    return not is_number and not reads_as_words(value)


def reads_as_words(value: str) -> bool:
    """Say whether the value is like `episode_reward`, `loss/q1` or `<pad>`, and unlike a random key."""
    return _WORDS.fullmatch(value) is not None
