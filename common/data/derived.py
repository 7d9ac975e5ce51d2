"""Item columns whose names say that they were computed from users' ratings or activity."""

import re

from common.data.cells import as_text
from common.data.columns import plain, without_type
from common.data.sheet import Column

_MEASURE = (
    "ratings?|rated|raters?|reviews?|reviewers?|votes?|voted|voters?|stars|scores?|scored|"
    "popular(ity)?|rank(s|ed|ing)?|members|favou?rites|likes|views|plays|listen(s|ers)|"
    "downloads|installs|clicks|purchases|orders|sales|sold|bestsellers?|trending|fans|followers|"
    "subscribers|watchers|viewers|readers|owners|recommendations?|checkins|interactions|playtime"
)
_BEFORE = (
    "avg|average|mean|median|min|max|std|sum|total|n|nb|no|num|numberof|count|log|bayes(ian)?|"
    "weighted|overall|users?|customer|item|movie|book|star|text|sales|imdb|tmdb|meta|up|down|dis|is"
)
_AFTER = "avg|average|mean|median|std|sum|total|counts?|cnt|num(ber)?|by|value|dist(ribution)?"
_WORD = rf"({_BEFORE})*({_MEASURE})+({_AFTER})*"
_COUNTED = "user|play|view|like|click|listen|watch|download|purchase|order|interaction|favou?rite"
_WHOLE_NAME = (
    rf"({_BEFORE})*(avg|average|mean|count|cnt|n|overall|star|rate|freq(uency)?|support|positive|"
    rf"negative|users|({_COUNTED})(count|cnt|num))|(avg|mean|average)rate|watching|completed|"
    r"dropped|onhold|plantowatch|alsobought|alsoviewed|boughttogether|similar(items|books)?"
)
_CERTIFIES = r"age|content|maturity|mpaa?|esrb|pegi|energy|power|safety|spf|ip|voltage"
_CERTIFICATE = (
    r"(G|PG|R|Rx|NC|TV|NR|UR|U|UA|X|E|EC|T|M|MA|AO|RP|K-A|PEGI|FSK|Not Rated|Unrated|Approved|"
    r"Passed|Everyone|Teen|Mature)(?![A-Za-z]).*"
)
_PEOPLE = r"(?i)(?!.*\b(stars?|positive|negative|good|bad)\b)\D*[^\W\d]\S* +[^\W\d]\D*"


def looks_derived(header: str, column: Column) -> bool:
    """Whether a column is named like average_rating or salesRank, and is no certificate or cast."""
    name = without_type(header.partition("=")[0])
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    joined = re.sub(r"\d", "", plain(name))
    if not re.fullmatch(_WHOLE_NAME, joined) and not any(
        re.fullmatch(_WORD, word) for word in [*words, joined]
    ):
        return False
    if re.fullmatch(rf"({_CERTIFIES})rating", joined):
        return False
    texts = [text for cell in column.iloc[:200] if (text := as_text(cell))]
    innocent = _PEOPLE if joined in ("stars", "star", "members") else _CERTIFICATE
    fits = sum(re.fullmatch(innocent, text) is not None for text in texts)
    return 2 * fits <= len(texts)
