import signal
import subprocess
import sys
from itertools import takewhile

import pytest

from browsers import visiting
from nearkin_server.films import spoken


@pytest.mark.parametrize(
    ("listed", "said"),
    [
        ("Matrix, The", "The Matrix"),
        ("Boot, Das (Boat, The)", "Das Boot"),
        ("Good, the Bad and the Ugly, The (Buono, Il)", "The Good, the Bad and the Ugly"),
        ("Léon: The Professional (a.k.a. The Professional) (Léon)", "Léon: The Professional"),
        ("(500) Days of Summer", "(500) Days of Summer"),
        ("Monsters, Inc.", "Monsters, Inc."),
    ],
)
def test_a_title_reads_as_people_say_it(listed, said):
    assert spoken(listed) == said


def test_a_visitor_to_the_demo_clicks_two_films_and_gets_more_like_each(browser, tmp_path):
    command = [sys.executable, "-m", "nearkin", "demo", "--store", tmp_path, "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            assert "GroupLens" in printed
            with visiting(browser, printed.split()[-1]) as visitor:
                visitor.open("")
                for words in "spirited away", "alien":
                    visitor.submit(q=words)
                    visitor.follow("#found li")
                lines = (" ".join(text.split()) for text in visitor.texts("#offer .because"))
                reasons = dict(zip(visitor.texts("#offer .name"), lines, strict=True))
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert reasons["Aliens"] == "because of Alien"
    assert reasons["My Neighbor Totoro"] == "because of Spirited Away"
