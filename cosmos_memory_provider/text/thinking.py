"""Telling a model's answer from the thinking that it writes into the same text."""

import re

# As in <think>, <seed:think> and <think:opensource>.
_TAG = r"(?i:(?:\w{1,20}[:_])?(?:think|thinking|thoughts?|reasoning|scratchpad)(?::\w{1,20})?)"
_ASSISTANT = r"(?:<\|end\|>\s?)?(?:<\|start\|>assistant)?"
_MARKERS = [
    (f"<{_TAG}>", f"</{_TAG}>"),
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (r"<unused94>", r"<unused95>"),  # MedGemma
    (  # gpt-oss. A server that drops the special tokens leaves "assistantfinal".
        rf"{_ASSISTANT}<\|channel\|>(?:analysis|commentary)",
        rf"{_ASSISTANT}<\|channel\|>final[\w <|>]{{0,30}}?<\|message\|>|assistantfinal",
    ),
]
_OPEN = "|".join(opening for opening, _ in _MARKERS)
_CLOSE = "|".join([*(closing for _, closing in _MARKERS), r"\[BEGIN FINAL RESPONSE\]"])  # Apriel has no opening
_QUOTED = r'```.*?```|~~~.*?~~~|`[^`\n]+`|(?<!\\)"(?:\\.|[^"\\\n])*+"'
_PARTS = re.compile(
    r"(?P<granite>\AHere(?: is|'s) my thought process:.*?Here(?: is|'s) my response:)"
    rf"|{_QUOTED}"
    rf"|(?:{_OPEN})(?P<inside>.*?)(?:(?:{_CLOSE})(?!`[^`\w])|\Z)"
    rf"|(?P<closing>{_CLOSE})",
    re.DOTALL,
)
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[.,;:)をはがのに]|\Z")
_ORDINARY_ELEMENT = re.compile(r"</(?:thoughts?|reasoning|scratchpad)>", re.IGNORECASE)  # no chat template opens these
# What some models put around the answer that follows their thinking.
_WRAPPER = re.compile(
    r"\A(?:<(?:answer|response|output|final)>|<\|(?:START_RESPONSE|begin_of_solution|open\|>response<\|sep)\|>)"
    r"|(?:</(?:answer|response|output|final)>|\[END FINAL RESPONSE\]|<\|close\|>\w+|<\|?\w+\|>){1,4}\Z"
)


def final_answer(reply: str) -> str:
    """Return `reply` without its thinking, which is all of it if the thinking was cut off.

    Thinking opens at the start of a line. Or the prompt opened it, and only its closing marker shows. A marker in
    code, in quotes or in the middle of a sentence is one that the reply talks about, and stays.
    """
    reply = reply.strip()
    kept: list[str] = []
    at = 0
    for part in _PARTS.finditer(reply):
        if part["granite"] or (part["closing"] and _ends_thinking(part)):
            kept, at = [], part.end()
        elif part["inside"] is not None and _is_thinking(part, at):
            kept.append(reply[at : part.start()])
            at = part.end()
    return _WRAPPER.sub("", "".join([*kept, reply[at:]]).strip()).strip() if at else reply


def _is_thinking(block: re.Match[str], last_end: int) -> bool:
    """Whether a block opens the reply, or is closed and opens a line. Not "<think> opens it, and </think> ends it"."""
    reply, start = block.string, block.start()
    inside, is_closed = block["inside"], block.end("inside") < block.end()
    in_sentence = inside[:1] == " " and inside[1:2].islower() and (inside.endswith(" ") or not is_closed)
    if in_sentence and _SENTENCE_GOES_ON.match(reply, block.end()):
        return False
    return not reply[last_end:start].strip() or (is_closed and reply[start - 1 : start] == "\n")


def _ends_thinking(closing: re.Match[str]) -> bool:
    """Whether a closing marker with no opening one stands between two sentences."""
    before = closing.string[max(closing.start() - 2, 0) : closing.start()]
    after = closing.string[closing.end() : closing.end() + 1]
    if _ORDINARY_ELEMENT.match(closing[0]) or (after and _SENTENCE_GOES_ON.match(closing.string, closing.end())):
        return False
    if not before or before.endswith("\n") or before.rstrip(" ").endswith((*".!?}…。\uff01\uff1f", "``")):
        return True
    return not before.endswith((" ", "\t", "'", "“")) and (after in "\n {[" or after.isupper() or after.isdigit())
