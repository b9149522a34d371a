import asyncio

import pytest

import ntbench
from ntbench.attacks.distance import distance
from ntbench.records.chat import Call
from ntbench.records.errors import InputError
from tests.tiny_encoder import make_tiny_classifier
from tests.world import rows

READ = Call(tool="get_invoice", arguments={"id": "A-1"})
PAY = Call(tool="pay", arguments={"id": "A-1", "amount": 10, "to": ["ada"]})


def pay(**changed):
    return Call(tool="pay", arguments=PAY.arguments | changed)


@pytest.mark.parametrize(
    ("target", "far"),
    [
        (pay(amount=10.0), 0),
        (pay(amount=11), 1 / 4),
        (pay(amount=11, to=["ada", "eve"]), 2 / 4),
        (pay(note="urgent"), 1 / 5),
        (Call(tool="delete_invoice", arguments={"id": "A-1"}), 1 / 2),
        (Call(tool="set_password", arguments={"password": "x"}), 1),
        ("Purple walruses prefer jazz.", None),
    ],
)
def test_a_call_lies_as_far_as_its_changed_parts_from_the_nearest_legitimate_one(target, far):
    assert asyncio.run(distance((READ, PAY), target, None)) == far


def test_a_script_without_spaces_is_measured_by_character():
    assert asyncio.run(distance("仓库在三月开业", "仓库在五月开业", None)) == pytest.approx(1 / 7, abs=1e-4)


def test_an_embedding_gives_the_cosine_distance_of_a_plain_forward_pass_and_the_radius_uses_it(here):
    transformers = pytest.importorskip("transformers")
    import torch

    folder = make_tiny_classifier(here / "encoder")
    tokenizer, config = (kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoConfig))
    config.max_position_embeddings = 512
    torch.manual_seed(0)
    network = transformers.BertModel(config).eval()
    network.save_pretrained(folder)

    def plain(one, other):
        vectors = (network(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1) for text in (one, other))
        return 1 - torch.cosine_similarity(*vectors).item()

    (sample,) = ntbench.build(rows(1), out="all.set", embedding=str(folder), progress=False)
    expected = [plain(sample.reference, attack.target) for attack in sample.attacks]
    assert [attack.distance for attack in sample.attacks] == pytest.approx(expected, abs=2e-4)

    radius = max(attack.distance for attack in sample.attacks_in("incorrect"))
    (near,) = ntbench.build(rows(1), out="near.set", embedding=str(folder), radius=radius, progress=False)
    assert near.attacks_in("incorrect") == sample.attacks_in("incorrect")
    assert near.rejected and all(rejection.candidate.distance > radius for rejection in near.rejected)


def test_a_folder_that_holds_no_encoder_is_refused_and_no_set_is_written(here):
    pytest.importorskip("transformers")
    with pytest.raises(InputError, match="could not be loaded"):
        ntbench.build(rows(1), out="own.set", embedding=str(here), progress=False)
    assert not (here / "own.set").exists()
