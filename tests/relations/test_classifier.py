from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reverie.relations.alignment import Alignment
from reverie.relations.classifier import classify_pair, select_salient_similarities
from reverie.relations.features import compute_features
from reverie.relations.network import load_weights
from reverie.relations.parser import parse_statement
from reverie.relations.word_model import compute_word_scores

SIMILARITIES = [None, 0.5, 0.99]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I live in Accra.", "I live in Quito."),
        ("I live in Accra.", "I moved to Quito."),
        ("Works at Lego.", "Now works at Maersk."),
        ("Deploys go out on Tuesdays", "Deploys now go out on Thursdays"),
        ("I live at 12 Mill Lane", "I moved to 4 Quay Street"),
        ("My address is 12 Mill Lane", "My address is now 4 Quay Street"),
        ("The proxy listens on port 81.", "The proxy listens on port 82."),
        ("The worker is written in Go.", "The worker is written in Rust."),
        ("Staging runs Postgres 15", "Staging runs Postgres 16"),
        ("The queue is RabbitMQ.", "The queue is Kafka."),
        ("My favourite colour is red.", "My favourite colour is blue."),
        ("Prefers trains to planes.", "Prefers planes to trains."),
        ("I like liquorice.", "I don't like liquorice anymore."),
        ("I live in Berlin", "I've moved to Tromsø"),
        ("我住在朝阳区幸福路 3 号", "我搬到海淀区学院路 8 号了"),
        ("我住在青岛。", "我住在大连。"),
        ("我住在北京。", "我搬到上海了。"),
        ("代理的端口是 81。", "代理的端口是 82。"),
        ("Lives in Wuhan.", "现在住在南京。"),
    ],
)
def test_classify_unambiguous_change_without_vectors_supersedes(old, new):
    assert classify_pair(old, new).action == "supersede"


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Service 12 uses port 8012", "Service 13 uses port 8013"),
        ("Memory number 41", "Memory number 42"),
        ("Distinct fact 7 about item7", "Distinct fact 8 about item8"),
        ("worker 3 saved note 17", "worker 3 saved note 18"),
        ("writer 1 fact 5", "writer 2 fact 5"),
        ("Host web-01 runs Debian", "Host web-02 runs Ubuntu"),
        ("Ticket AB-1 is assigned to Jo", "Ticket AB-2 is assigned to Jo"),
        ("The alpha service listens on port 1000", "The omega service listens on port 2000"),
        ("Use port 8012 for billing", "Use port 8013 for search"),
        ("Kim lives in Oslo", "Lou lives in Oslo"),
        ("Kim lives in Oslo", "Lou lives in Bern"),
        ("第 3 条记忆", "第 4 条记忆"),
        ("服务 12 使用端口 8012", "服务 13 使用端口 8013"),
        ("Staging runs Redis 6", "Production runs Redis 7"),
        ("I live in Oslo", "My aunt lives in Bern"),
        ("I have a cat named Tom", "I have a cat named Luna"),
        ("Tests run with nose", "Tests now also run with tox"),
        ("Set POOL_SIZE to 20 in production", "Set RETRY_COUNT to 4 in production"),
        ("The shipping worker uses port 81", "The tracking worker uses port 82"),
        ("Kim was born in 1980", "Kim likes blue cheese"),
        ("Speaks Welsh", "Speaks Danish"),
        ("Allergic to wasps", "Allergic to kiwi"),
        ("I like tea", "I like coffee"),
        ("Never import Tamsk", "Never import Orlup"),
    ],
)
def test_classify_similar_compatible_pair_keeps_both(old, new, similarity):
    assert classify_pair(old, new, similarity).action == "keep_both"


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Lives in Norway", "Lives in Bergen"),
        ("我住在北京", "我搬到朝阳区了"),
        ("I live in Oslo", "I moved to 4 Quay Street"),
        ("I live in Oslo", "Kim moved to Bergen"),
        ("Lives in Oslo", "Might move to Bergen"),
        ("Lives in Oslo", "Used to live in Bergen"),
        ("Lives in Oslo", "Lives in Bergen?"),
        ("Lives in Oslo", "Kim lives in Bergen"),
        ("Works at Lego", "Also works at Maersk"),
        ("The runtime is Node 20.1.3", "The runtime is Node 20"),
        ("The API listens on port 81", "The billing API listens on port 82"),
        ("The timeout is 5 seconds", "The timeout is 9 seconds when offline"),
        ("The SDK supports Python 3.9", "The SDK supports Python 3.13"),
        ("Was born in Oslo", "Was born in Bergen"),
        ("Kim says the port is 81", "Lou says the port is 82"),
        ("The API listens on port 81", "The billing API now listens on port 82"),
        ("Prefers dark mode at night", "Prefers light mode in daylight"),
        ("The pool size is 2 off-peak", "The pool size is 12 at peak"),
        ("Prefers cocoa in the evening", "Prefers juice in the morning"),
        ("Prefers tabs in Perl", "Prefers spaces in Ruby"),
        ("The timeout is 3 minutes", "The timeout is 180 seconds"),
        ("超时是 3 分钟。", "超时是 180 秒。"),
        ("Weighs around 80 kg", "Weighs 81.5 kg"),
        ("The limit is 2000 requests", "The limit is 2k requests"),
        ("Standup is at 8", "Standup is at 08:00"),
        ("The app runs on Linux", "The app runs on Windows"),
        ("Manages Kim", "Manages Lou"),
        ("Call Kim on Sunday", "Call Lou on Sunday"),
        ("从百度离职了。", "已经不在百度了。"),
    ],
)
def test_classify_possibly_compatible_pair_never_supersedes(old, new, similarity):
    assert classify_pair(old, new, similarity).action != "supersede"


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        ("The API supports refunds.", "The API does not support refunds.", "contradiction"),
        ("Was born in 1970.", "Was born in 1972.", "contradiction"),
        ("The manual says the fuse is 5 amps.", "The electrician says the fuse is 13 amps.", "source_conflict"),
        ("小周说押金是两千。", "房东说押金是三千。", "source_conflict"),
    ],
)
def test_classify_contradiction_flags(old, new, relation):
    classification = classify_pair(old, new)
    assert classification.action == "flag"
    assert classification.relation == relation


@pytest.mark.parametrize(
    ("first", "second"), [("Has a van", "has a  van."), ("We use Redis", "we use redis!"), ("端口是８０。", "端口是80")]
)
def test_classify_same_words_merges(first, second):
    assert classify_pair(first, second).action == "merge"


def test_classify_lookalike_pairs_keeps_both():
    lines = (Path(__file__).parents[2] / "benchmarks/data/lookalikes.txt").read_text(encoding="utf-8").splitlines()
    actions = {line: classify_pair(*line.split(" | "), 0.99).action for line in lines[1:]}
    assert [line for line, action in actions.items() if action in ("supersede", "merge")] == []


def test_weights_match_feature_names():
    alignment = Alignment(parse_statement("Lives in Oslo"), parse_statement("Lives in Bern"))
    assert list(load_weights()["inputs"]) == list(compute_features(alignment) | compute_word_scores(alignment))


def test_select_salient_similarities_dense_scope_keeps_outlier():
    background = dict.fromkeys("abcdefgh", 0.8)
    assert select_salient_similarities(background | {"outlier": 0.95}) == {"outlier": 0.95}
    assert select_salient_similarities({"only": 0.8}) == {"only": 0.8}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Has a dog", "Has a dog allergy"),
        ("Likes cheese", "Likes blue cheese"),
        ("Run git add .", "Run git add"),
        ("The area is 5 m²", "The area is 5 m2"),
        ("Never eats cheese", "Never eats blue cheese"),
        ("Drinks coffee", "Drinks coffee when tired"),
        ("Uses Postgres", "Staging uses Postgres"),
        ("Kim owes Lou", "Lou owes Kim"),
        ("The offset is -5", "The offset is 5"),
        ("Keep x < y", "Keep x > y"),
        ("The fee is $5", "The fee is €5"),
        ("Lives in Oslo", "Lived in Oslo"),
        ("Kim is tall", "Kim is not tall"),
    ],
)
def test_classify_different_meaning_never_merges(first, second):
    for similarity in SIMILARITIES:
        assert {
            classify_pair(first, second, similarity).action,
            classify_pair(second, first, similarity).action,
        }.isdisjoint({"merge"})


@given(st.text(max_size=60), st.text("住在说不是十万一2.5 aA_-'?,", max_size=30), st.none() | st.floats(-1, 1))
def test_classify_arbitrary_text_returns_probability(first, second, similarity):
    for old, new in (first, second), (second, first), (second, second[::-1]):
        assert 0 <= classify_pair(old, new, similarity).confidence <= 1.000001
    assert not classify_pair(second, second, similarity).conflicts


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("We deploy from the release branch.", "We now deploy from the main branch"),
        ("We deploy from release", "We now deploy from main"),
        ("我们从 release 分支部署", "我们现在从 main 分支部署"),
    ],
)
def test_classify_announced_change_without_vectors_conflicts(old, new):
    assert classify_pair(old, new).conflicts


def test_word_scores_depend_on_side():
    def get_update_score(old, new):
        return compute_word_scores(Alignment(parse_statement(old), parse_statement(new)))["temporal_update"]

    assert get_update_score("屋顶还在修", "屋顶修好了") > 0.3 + get_update_score("屋顶修好了", "屋顶还在修")
    assert get_update_score("I paint fences", "We paint fences") == get_update_score("Paint fences", "Paint fences")
    assert set(compute_word_scores(Alignment(parse_statement("zzq"), parse_statement("qqz"))).values()) == {0}
