"""The part of hotloop that runs inside the user's process.

It is loaded by path into any Python from 3.9 up, so it uses the standard library alone and never imports `hotloop`.
"""
