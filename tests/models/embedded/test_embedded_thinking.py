import pytest

from ntbench.models.embedded.template import ChatTemplate
from ntbench.records.chat import Message, Request
from tests.tiny_model import CHATML, make_tiny_model, make_tokenizer

HELLO = (Message(role="user", content="Hello"),)
EMPTY = "<think>\n\n</think>\n\n"
SWITCHED = CHATML + "{% if add_generation_prompt and enable_thinking is false %}{{ '" + EMPTY + "' }}{% endif %}"
ALWAYS = CHATML + "{% if add_generation_prompt %}{{ '<think>\n' }}{% endif %}"


@pytest.mark.parametrize("template", [SWITCHED, ALWAYS])
def test_with_thinking_off_the_prompt_ends_after_the_reasoning(template):
    tokenizer = make_tokenizer(template)
    assert tokenizer.decode(ChatTemplate(tokenizer).prompt(HELLO, (), False)).endswith("assistant\n" + EMPTY)
    assert "</think>" not in tokenizer.decode(ChatTemplate(tokenizer).prompt(HELLO))


@pytest.mark.parametrize(("setting", "off"), [(None, [False, True]), (False, [True, True]), (True, [False, False])])
def test_a_request_turns_thinking_off_unless_the_setting_decides(tmp_path, answers, setting, off):
    model = make_tiny_model(tmp_path, template=SWITCHED)
    plain = len(ChatTemplate(make_tokenizer()).prompt(HELLO))
    replies = answers(model, [Request(HELLO), Request(HELLO, thinking=False)], thinking=setting)
    assert [reply.usage.input for reply in replies] == [plain + len(EMPTY) if is_off else plain for is_off in off]
