"""Names and addresses that people typed."""

import re
import unicodedata


def folded(name: str) -> str:
    """The same whatever its letter case and spacing, and however its accents are encoded (a Mac's differ)."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def without_secrets(url: str) -> str:
    """Cameras take a password before the host, in the query, or as `password=` in the path."""
    scheme, separator, rest = url.strip().partition("://")
    if not separator:
        return url
    before, _, place = rest.rpartition("@")
    if re.search(r"[/?#]", before):  # a password may lie on either side of the @
        place = "..."
    return f"{scheme}://" + re.sub(r"(/[^/?#]*[=&;%:].*|[?#].*)", "", place, flags=re.DOTALL)
