import pytest

from exports import reading_of, refusal_of, rows_in
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.files import blocks, delimited

ROWS = [("1", "70", 2.5), ("2", "70", 4.0), ("1", "80", 1.0)]
BODY = "1,70,2.5\n2,70,4\n1,80,1\n"
HEADER = "user,item,rating\n"
MANY = "5,90,1\n" * 300  # more rows than the reader looks at to find the layout

LAYOUTS = {
    "plain": HEADER + BODY,
    "no header": BODY,
    "mark and CRLF": "\ufeff" + (HEADER + BODY).replace("\n", "\r\n"),
    "mark without a header": "\ufeff" + BODY,
    "CR": (HEADER + BODY).replace("\n", "\r"),
    "mixed line ends": HEADER + BODY.replace("\n", "\r\n", 1).rstrip(),
    "blank rows": "\n" + HEADER + "\n,,\n" + BODY.replace("\n", "\n  \n", 1) + ",,\n\n",
    "bare separators": HEADER + BODY + ",,\n,,\n",
    "comments": "# made, by, us\n" + HEADER + "#note\n" + BODY + "% end\n",
    "comment that fits": HEADER + BODY + "# a, b, c\n",
    "commented header": "# user,item,rating\n" + BODY,
    "title": "Ratings by user and item\n\n" + HEADER + BODY,
    "padded title": 'Our "best" export,,\nDate,2024-01-01,\n,,\n' + HEADER + BODY,
    "title of two lines": '"Ratings\nof May"\n' + HEADER + BODY,
    "title without a header": "Ratings\n" + BODY,
    "separator hint": "sep=;\n" + (HEADER + BODY).replace(",", ";"),
    "two header rows": "who,what,how\n" + HEADER + BODY,
    "padding": (HEADER + BODY).replace(",", " ,  "),
    "padded quotes": HEADER + '"1",  "70" , "2.5"\n"2",  "70", 4\n1,80,1\n',
    "trailing separator": (HEADER + BODY).replace("\n", ",\n"),
    "trailing separator below the header": HEADER + BODY.replace("\n", ",\n"),
    "pandas index": ",user,item,rating\n0,1,70,2.5\n1,2,70,4\n2,1,80,1\n",
    "R row names": '"user" "item" "rating"\n"1" 1 70 2.5\n"2" 2 70 4\n"3" 1 80 1\n',
    "quoted line break": 'user,item,note,rating\n1,70,"a\n# b, ""c""\n",2.5\n2,70,,4\n1,80,x,1\n',
    "backslash quotes": 'user;item;note;rating\n1;70;"a \\"b\\"; c";2.5\n2;70;;4\n1;80;x;1\n',
    "stray quotes in tabs": 'user\titem\tn\trating\n1\t70\t"a\t2.5\n2\t70\t12"\t4\n1\t80\tx\t1\n',
    "pipes": BODY.replace(",", "|"),
    "double colons": BODY.replace(",", "::"),
    "aligned": "  1   70  2.5\n  2 \t70    4\n  1   80    1 \n",
    "spaces and a decimal comma": "1 70 2,5\n2 70 4,0\n1 80 1,0\n",
    "semicolons and a decimal comma": "1;70;2,5\n2;70;4,0\n1;80;1,0\n",
    "graph comments": "% bip weighted\n% 3 2 2\n" + BODY.replace(",", " "),
    "Matrix Market": "%%MatrixMarket matrix coordinate real\n2 80 3\n" + BODY.replace(",", " "),
    "RecBole": "user_id:token\titem_id:token\trating:float\n" + BODY.replace(",", "\t"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_a_file_changes_nothing(saved, layout):
    path = saved(LAYOUTS[layout])
    assert rows_in(path) == ROWS
    assert reading_of(path).skipped == {}


@pytest.mark.parametrize(
    ("tail", "item"),
    [
        ('6,"a,b",1\n', "a,b"),
        ('6,"a\\"b",1\n', 'a"b'),
        ('6,  "ab" ,1\n', "ab"),
        ("# note\n \n6,a#b,1\r\n", "a#b"),
        ('6,12" mix,1\n', '12" mix'),
    ],
)
def test_an_oddity_far_below_the_top_is_read_too(saved, tail, item):
    rows = rows_in(saved(HEADER + MANY + tail))
    assert (len(rows), rows[-1]) == (301, ("6", item, 1.0))


@pytest.mark.parametrize("odd", ["007", " 07", "00", "0x7", "+7", "-0", "7.0", "7e0", "4294967296"])
@pytest.mark.parametrize("separator", ",;\t")
def test_an_id_among_plain_numbers_keeps_its_spelling(saved, monkeypatch, odd, separator):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 64)
    rows = [("0", "10", 0.5)] * 20 + [(odd, "1", 1), ("0", "10", 2)] * 9 + [("1", odd, 1)]
    rows += [("2", "3", 1)] * 20
    path = saved("".join(separator.join(map(str, row)) + "\n" for row in rows))
    assert rows_in(path) == [(user.strip(), item.strip(), weight) for user, item, weight in rows]


@pytest.mark.parametrize("note", ['"a\n1,2,""b""\n"', '"a\\"b"', '12" mix', "#1", "5%"])
def test_regular_text_is_cut_into_blocks_between_its_rows(saved, monkeypatch, note):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 50)
    monkeypatch.setattr(delimited, "columns_of", None)  # so that no line is read by itself
    path = saved("user,item,note\n" + "".join(f'"0{n}",{n},{note}\n' for n in range(40)))
    assert rows_in(path) == [(f"0{n}", str(n), 1) for n in range(40)]


def test_ids_that_start_with_a_hash_are_not_comments(saved):
    assert rows_in(saved("user,item\n#1001,#tag\n7,8\n")) == [("#1001", "#tag", 1), ("7", "8", 1)]


@pytest.mark.parametrize("line", ["6,7\n", "6,7,1,9\n", "(300 rows)\n"])
def test_a_line_of_another_length_is_refused_by_its_number(saved, line):
    assert "Line 302 of" in refusal_of(saved(HEADER + MANY + line + MANY))


@pytest.mark.parametrize("below", [MANY, MANY + '8,9,"fine"\n' + MANY], ids=["end", "quote"])
def test_a_quote_left_open_does_not_swallow_the_rows_below(saved, below):
    assert "Line 302 of" in refusal_of(saved(HEADER + MANY + '6,7,"oops\n' + below))
    assert len(rows_in(saved('user,item,note\n6,7,"oops\n' + below))) == 1 + below.count("\n")


def test_a_broken_line_does_not_make_spaces_the_separator(saved):
    lines = ["1,7,2024-01-02 10:00", "2,7,2024-01-02 11:00", "2,2024-01-02 12:00"]
    assert "Line 3" in refusal_of(saved("\n".join(lines)))


def test_lines_of_uneven_length_need_the_adjacency_format(saved):
    path = saved("# friends\na x y z\nb x\nc\nd: y, z\n")
    assert "--format adjacency" in refusal_of(saved("1 7 8 9\n2 7\n3 8\n", "other.txt"))
    log = reading_of(path, format="adjacency").interactions
    assert (list(log.users), list(log.items), len(log)) == (list("abcd"), list("xyz"), 6)


def test_a_first_row_of_unknown_words_is_never_guessed_at(saved):
    path = saved("ann,tea\nbob,jam\ncat,ham\n")
    assert "--no-header" in refusal_of(path)
    assert len(rows_in(path, header=False)) == 3
    assert len(rows_in(path, header=True, user=1, item=2)) == 2
    assert len(rows_in(saved("ann,tea\nann,jam\n"))) == 2


@pytest.mark.parametrize("corner", ["user", ""])
def test_a_grid_of_users_by_items_is_not_read_as_a_log(saved, corner):
    assert "--item" in refusal_of(saved(f"{corner},1,2,3\n7,0,5,0\n8,1,0,0\n"))


def test_a_separator_can_be_named(saved):
    assert rows_in(saved("user~item\na b~c,d\n"), separator="~") == [("a b", "c,d", 1)]
    assert rows_in(saved("1,5\t2,5\n"), separator="tab") == [("1,5", "2,5", 1)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_text_that_is_not_utf8_needs_its_encoding(saved, encoding):
    path = saved((HEADER + MANY * 5 + "Zoë,crème,1\n").encode(encoding))
    assert "--encoding" in refusal_of(path)
    assert rows_in(path, encoding=encoding)[-1] == ("Zoë", "crème", 1)
    assert "no encoding klingon" in refusal_of(path, encoding="klingon")


@pytest.mark.parametrize("above", ["", MANY], ids=["first", "last"])
def test_a_line_past_the_limit_is_refused(saved, above):
    path = saved(HEADER + above + "1," + "x" * 3 * limits.LINE_BYTES + ",1\n")
    assert "longer than the limit of 16 MiB" in refusal_of(path)


def test_too_many_columns_are_refused(saved):
    assert "limit is 4,096" in refusal_of(saved("user,item" + ",x" * 5000 + "\n"))


@pytest.mark.parametrize("content", ["", "\ufeff", "\n\n", "# nothing\n", HEADER, HEADER + "\n"])
def test_a_file_without_rows_is_refused_by_name(saved, content):
    assert "log.csv" in refusal_of(saved(content))
