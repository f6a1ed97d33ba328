"""Evidence recall in Japanese, on a model-written and model-labelled conversation.

The default embedder knows only English, so this measures keyword recall. The set has 260 messages and 70 questions.
"""

import json

from . import conversations
from .common import DATA, Json, parser


def read() -> Json:
    [conversation] = json.loads((DATA / "japanese-recall.json").read_text(encoding="utf-8"))
    return conversation


def main() -> None:
    arguments = parser(__doc__)
    conversations.add_options(arguments)
    conversations.report_on_stores([read()], arguments.parse_args(), "kind")


if __name__ == "__main__":
    main()
