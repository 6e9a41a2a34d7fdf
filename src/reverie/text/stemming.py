"""The English Snowball stemmer, shared by all threads."""

import threading

import Stemmer

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()  # a stemmer keeps state between calls


def stem_word(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))
