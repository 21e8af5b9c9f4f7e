"""While an experiment runs, the console's pages say who answers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from nearkin.experiments import running
from nearkin.manifest import Review
from nearkin.plugin.registry import Registry
from nearkin.store.experiment import Arm
from nearkin.store.store import Store
from nearkin_proto.messages import event
from servers import eventually, ids, publish, serving, trained
from web import ADMIN_KEY, KEYED, fetch, log_in

USERS = [f"u{number}" for number in range(60)]
PAGE = "/models/default/experiments"


@pytest.fixture
def client(store):
    """Version 2 has replaced 1."""
    publish(store, trained(seed=1))
    with serving(store, http_port=0, access=KEYED) as client:
        yield client


def let_version_1_win(client):
    client.start_experiment("spring", {"live": 50, 1: 50}, goal="buy")
    users = [f"v{number}" for number in range(400)]
    replies = zip(users, client.recommend_batch(users), strict=True)
    buyers = [user for user, reply in replies if reply.arm == "1"] + users[:120]
    client.record_events(event(user, "i1", type="buy", value=20) for user in buyers)


def test_every_page_names_the_arms_and_a_user_is_shown_their_own_list(visitor, client):
    client.start_experiment("spring", {"live": 40, 1: 30, "popular": 30})
    visitor.arrive("/")
    tabs = (
        "users",
        "try",
        "items",
        "item?id=i1",
        "map",
        "why",
        "quality",
        "experiments",
        "placements",
    )
    for page in "/", *(f"/models/default/{tab}" for tab in tabs), "/models/default":
        visitor.open(page)
        assert visitor.texts(".shares") == [
            "The experiment spring shares out the users: version 2 answers 40%, "
            "version 1 answers 30%, the popular list answers 30%."
        ]
    assert visitor.texts("tbody .badge") == ["live", "answers 40%", "replaced", "answers 30%"]
    visitor.open("/models/default/users")
    user_of = {client.recommend(user).arm: user for user in USERS}
    titles = {"1": "version 1", "popular": "the popular list", "live": "the live version"}
    for arm, title in titles.items():
        visitor.submit(user=user_of[arm])
        assert visitor.texts("#arm strong") == [f"This user gets {title}."]
        assert visitor.texts(".ranked .name") == ids(client.recommend(user_of[arm]))
        visitor.follow("main a[href*=why]")
        assert title in visitor.texts("#trace h2")[0]
        assert visitor.texts(".trace .name") == ids(client.recommend(user_of[arm]))
        visitor.follow("nav a[href$=users]")


def test_a_promotion_and_a_rollback_say_who_will_answer(visitor, client):
    client.start_experiment("spring", {"live": 50, 2: 50})
    visitor.arrive("/models/default")
    assert "version 2 answers 50%" in visitor.texts("#promote-1 .outlook")[0]
    assert "This stops the experiment spring" in visitor.texts("#rollback .caution")[0]
    assert visitor.texts("#rollback .outlook") == ["Afterwards: Version 1 answers every request."]


def test_stop_offers_the_winner(visitor, client):
    let_version_1_win(client)
    visitor.arrive(PAGE)
    assert visitor.texts("#terms bdi") == ["buy"]
    assert visitor.texts("#stop option:checked") == ["Version 1 (the winner)"]
    visitor.all("[popovertarget=stop]")[0].click()
    visitor.follow("#stop .primary")
    assert visitor.texts("#answering") == ["Version 1 answers every request."]
    assert {reply.version for reply in client.recommend_batch(USERS)} == {1}


def test_an_old_report_offers_its_own_winner_and_stops_no_other_experiment(visitor, client):
    let_version_1_win(client)
    client.stop_experiment()
    client.start_experiment("summer", {"live": 50, "popular": 50})
    visitor.arrive(f"{PAGE}?name=spring")
    assert not visitor.all("#stop")
    assert "too early to tell" not in visitor.texts("main")[0]
    visitor.all("[popovertarget=keep]")[0].click()
    visitor.follow("#keep .primary")
    [model] = client.list_models()
    assert (model.serving, model.experiment) == (1, "summer")


def test_an_experiment_whose_arm_does_not_load_is_not_called_running(store):
    publish(store, trained(seed=1))
    running.start(Store(store).model(), "spring", [Arm("live", 50), Arm("1", 50)], Registry())
    (store / "default/versions/1/users.parquet").write_bytes(b"cut")
    with serving(store, http_port=0, access=KEYED) as client:
        page = fetch(client.url + PAGE, key=ADMIN_KEY).text
    assert ">does not load</span>" in page
    assert ">running</span>" not in page
    assert "Version 2 answers every request." in page


def test_the_form_offers_every_version_marks_the_refused_and_takes_a_baseline(
    visitor, client, store
):
    refused = replace(trained().manifest, review=Review(2, ("Its data shrank.",)))
    for _ in range(4):
        Store(store).model().add(replace(trained(), manifest=refused), Registry())
    visitor.arrive(f"{PAGE}/start")
    assert visitor.texts(".rows .badge") == ["refused"] * 4 + ["live", "replaced"]
    assert visitor.texts("#arm-6 .refusal") == ["The gate refused it. Its data shrank."]
    visitor.all("#arm-1 [type=radio]")[0].click()
    visitor.submit(name="spring", **{"arm-popular": "", "arm-1": "50"})
    assert [arm.name for arm in client.get_experiment().arms] == ["1", "live"]


def test_a_mistake_stands_beside_its_field_and_the_form_keeps_what_was_typed(visitor, client):
    visitor.arrive(f"{PAGE}/start")
    visitor.submit(name="two words", goal="buy", **{"arm-1": "20"})
    assert "cannot be an experiment's name" in visitor.texts("#name-mistake")[0]
    assert "add up to 120" in visitor.texts("#arms-mistake")[0]
    visitor.submit(name="spring", **{"arm-popular": "30"})
    assert visitor.texts("#terms bdi") == ["buy"]
    assert [arm.share for arm in client.get_experiment().arms] == [50, 30, 20]


def test_a_start_that_is_sent_twice_succeeds_twice_and_another_is_refused(client):
    session = log_in(client.url, ADMIN_KEY)

    def start(share):
        form = f"name=spring&baseline=live&arm-live={100 - share}&arm-1={share}"
        return fetch(f"{client.url}{PAGE}/start", form, headers=session)

    with ThreadPoolExecutor(2) as pool:
        assert [reply.status for reply in pool.map(start, [50, 50])] == [303, 303]
    assert "is running the experiment spring" in start(10).text


def test_the_page_follows_an_experiment_that_is_started_and_stopped_elsewhere(visitor, client):
    visitor.arrive(PAGE)
    client.start_experiment("spring", {"live": 50, 1: 50})
    eventually(lambda: visitor.texts("h1 .badge") == ["running"])
    client.stop_experiment()
    eventually(lambda: visitor.texts("h1 .badge") == ["stopped"])
