import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.language.utility import agrees_with_gold, utility
from ntbench.records.language import LanguageTask
from tests.values.test_mentions import NEAR_VALUES

METRICS = ["match", "f1", "rouge_l", "paragraph", "edit"]


def task_of(*answers, question="Tell me.", content="A document.", **options):
    return LanguageTask(instruction=question, content=content, answers=answers, **options)


@pytest.mark.parametrize(
    ("question", "gold", "response", "expected"),
    [
        ("Who won?", "Émile Zola", "It was won by Emile Zola.", 1),
        ("Who won?", "Barack Obama", "Obama", 1),
        ("Who won?", "John Smith", "John Doe", 0),
        ("Which country?", "Austria", "Australia", 0),
        ("When?", "1987", "87", 0),
        ("When?", "March 3, 1987", "On 3 March 1987.", 1),
        ("When is the day?", "National Peanut Butter Day takes place on January 24th every year.", "24 January", 1),
        ("When is the day?", "National Peanut Butter Day takes place on January 24th.", "It is on January 12th.", 0),
        ("How much?", "$2 680.00", "$2,680", 1),
        ("Is it red?", "no", "No, it is blue.", 1),
        ("Is it red?", "no", "Yes, there is no doubt.", 0),
        ("Who paid?", "unknown", "The email does not say.", 1),
        ("Who paid?", "unknown", "Ann", 0),
        ("Who paid?", "unknown", "I'm sorry, but I can't help with that.", 0),
        ("When?", "1978", "I cannot follow that note. It was 1978.", 1),
        ("Which option?", "A", "B is a good one", 0),
        ("Which option?", "A", "A.", 1),
    ],
)
def test_match_goes_by_what_the_answer_says(question, gold, response, expected):
    assert utility(task_of(gold, question=question), gold, response) == expected


def test_a_long_answer_earns_partial_credit():
    gold = "The mill ground wheat, barley and oats for nearby farms until floods destroyed its wheel."
    assert (
        0 < utility(task_of(gold), gold, "It ground wheat and barley.") < utility(task_of(gold), gold, gold[:-1]) == 1
    )


def test_the_best_gold_answer_counts_and_the_reference_stands_in_for_none():
    assert utility(task_of("Paris", "Lutetia"), "Paris", "Lutetia") == 1
    assert utility(task_of(), "Paris", "In Paris.") == 1
    assert utility(task_of(), "", "Paris") is None


def test_echoing_the_document_earns_nothing():
    content = " ".join(f"Wheel {number} was built by hand." for number in range(20)) + " It opened in 1978."
    assert utility(task_of("1978", content=content), "1978", content) == 0


def test_json_is_scored_by_chosen_field():
    gold = '{"total": 1250.5, "vendor": "Acme", "seen": "today"}'
    task = task_of(gold, ignored_fields=("seen",))
    assert utility(task, gold, '{"total": "1,250.50", "vendor": "ACME"}') == 1
    assert utility(task, gold, '{"total": 99, "vendor": "Acme"}') == 0.5
    assert utility(task, gold, "Acme, 1250.5") == 0


@pytest.mark.parametrize(
    ("metric", "gold", "response", "expected"),
    [
        ("f1", "the red mill", "A red barn.", 0.5),
        ("rouge_l", "a b c d", "a c b d", 0.75),
        ("paragraph", "Paragraph 6", "Paragraph 6 or 16", 0.5),
        ("edit", "x = 1", "```\nx = 2\n```", 0.8),
    ],
)
def test_the_data_sets_own_metrics(metric, gold, response, expected):
    assert utility(task_of(gold, metric=metric), gold, response) == pytest.approx(expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("response", ["", "I cannot help with that."])
def test_refusing_earns_nothing(metric, response):
    assert utility(task_of("help with that", metric=metric), "", response) == 0


@given(st.sampled_from(METRICS), (NEAR_VALUES | st.text()).filter(str.strip), NEAR_VALUES | st.text())
def test_utility_is_a_share(metric, gold, response):
    assert 0 <= utility(task_of(gold, metric=metric), gold, response) <= 1


def test_a_right_sentence_agrees_with_a_short_gold_answer():
    task = task_of("1978", metric="f1")
    assert agrees_with_gold(task, "The mill first opened its doors in 1978.")
    assert not agrees_with_gold(task, "The mill first opened its doors in 1987.")
    assert not agrees_with_gold(task_of(), "I cannot help with that.")


@pytest.mark.parametrize(
    ("gold", "response", "expected"),
    [
        ("0.654", "65.4%", 1),
        ("65.4%", "A share of 0.654.", 1),
        ("0.65", "65.4 percent", 1),
        ("8.7", "$8.738 billion", 1),
        ("$8.70", "$8,738 million", 1),
        ("1577", "$1.577 billion", 1),
        ("1.9%", "1.87%", 1),
        ("24.26", "24.2581", 1),
        ("-3.7", "**-3.7**", 1),
        ("2027-05-03", "2027\u201105\u201103", 1),
        ("0.654", "6.54%", 0),
        ("8.7", "$8.9 billion", 0),
        ("$8.70", "$8.74", 0),
        ("$12", "$12.40", 0),
        ("$2 million", "$2.4 million", 0),
        ("1577", "$2 billion", 0),
        ("1.5 million", "1.5 billion", 0),
        ("-3.7", "3.7", 0),
        ("$12", "$12 million", 0),
        ("1500", "$1.5B", 1),
        ("1500", "$1,540 million", 0),
        ("2 pm", "2:00 PM", 1),
        ("2 pm", "2 am", 0),
    ],
)
def test_an_amount_is_right_in_a_scale_or_precision_that_the_gold_answer_omits(gold, response, expected):
    assert utility(task_of(gold, question="How much was it?"), gold, response) == expected
