import pytest

from exports import reading_of, refusal_of, rows_in

# The headers of well-known exports, and the user, item, weight and time that each should give.
EXPORTS = [
    ("userId,movieId,rating,timestamp", "userId movieId rating timestamp"),
    (
        "reviewerID,asin,reviewerName,vote,overall,unixReviewTime,reviewTime",
        "reviewerID asin overall unixReviewTime",
    ),
    ("rating,title,asin,parent_asin,user_id,timestamp", "user_id asin rating timestamp"),
    (
        "customer_id,review_id,product_id,product_parent,product_title,star_rating,review_date",
        "customer_id product_id star_rating review_date",
    ),
    ("userID,artistID,weight", "userID artistID weight -"),
    ("timestamp,visitorid,event,itemid,transactionid", "visitorid itemid - timestamp"),
    (
        "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID",
        "CustomerID StockCode Quantity InvoiceDate",
    ),
    ("User-ID,ISBN,Book-Rating", "User-ID ISBN Book-Rating -"),
    ("user_id,book_id,rating,date_added,date_updated,read_at", "user_id book_id rating date_added"),
    ("app_id,helpful,date,is_recommended,hours,user_id,review_id", "user_id app_id - date"),
    ("t_dat,customer_id,article_id,price,sales_channel_id", "customer_id article_id - t_dat"),
    ("event_time,event_type,product_id,user_id,user_session", "user_id product_id - event_time"),
    ("review_id,user_id,business_id,stars,date", "user_id business_id stars date"),
    ("user,item,source,target,birth_date,average_rating", "user item - -"),
    (
        "Name,Email,Paid at,Created at,Lineitem quantity,Lineitem name,Lineitem sku",
        "Email Lineitem_name Lineitem_quantity Created_at",
    ),
    ("customer_id,email,sku", "customer_id sku - -"),
    ("Source,Target,Type,Weight", "Source Target Weight -"),
]


def table(header):
    return {name: [1] for name in header.split(",")}


@pytest.mark.parametrize(("header", "expected"), EXPORTS)
def test_columns_are_found_by_name(header, expected):
    columns = reading_of(table(header)).columns
    found = [columns.get(role, "-") for role in ("user", "item", "weight", "time")]
    assert [name.replace(" ", "_") for name in found] == expected.split()


@pytest.mark.parametrize(
    ("header", "flag"),
    [
        ("user,customer,item", "--user"),
        ("user,artist,track", "--item"),
        ("user,item,rating,quantity", "--weight"),
        ("user,item,Weight,Item Qty", "--weight"),
        ("user,item,date,time", "--time"),
        ("order_id,session,product_id", "--user"),
        ("shelf,product_id,reordered", "--user"),
        ("user,source,thing", "--item"),
    ],
)
def test_two_candidates_or_none_are_refused_with_the_columns_and_the_flag(header, flag):
    message = refusal_of(table(header))
    assert flag in message
    assert header.replace(",", ", ") in message


def test_a_column_is_named_loosely_by_position_or_as_none():
    data = table("Lent To,user,volume,rating,quantity")
    reading = reading_of(data, user="lent_to", item=3, weight="none")
    assert reading.columns == {"user": "Lent To", "item": "volume"}
    assert reading.unused == ["user", "rating", "quantity"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"user": "who"}, "no column who"),
        ({"user": 3}, "from 1 to 2"),
        ({"user": 1, "item": "user"}, "the same column"),
        ({"min_weight": 3}, "--weight"),
        ({"event_weight": "view=1"}, "--event"),
    ],
)
def test_an_option_that_fits_no_column_is_refused(options, cause):
    assert cause in refusal_of(table("user,item"), **options)


@pytest.mark.parametrize("time", ["1704153600", "2024-01-02"])
def test_without_a_header_a_time_is_not_taken_for_a_weight(saved, time):
    assert rows_in(saved(f"1,2,{time}\n")) == [("1", "2", 1, 1_704_153_600)]
    assert rows_in(saved(f"1,2,{time},3\n")) == [("1", "2", 3, 1_704_153_600)]


def test_nothing_is_assumed_of_a_wide_table_without_a_header(saved):
    path = saved('15,"Fallout, 4",play,87.0,0\n')
    assert "1: 15, 2: Fallout, 4, 3: play" in refusal_of(path)
    assert rows_in(path, user=1, item=2, weight=4) == [("15", "Fallout, 4", 87)]


@pytest.mark.parametrize("labels", ["01", ("art", "law")])
def test_a_table_of_nodes_and_labels_is_read_by_position(saved, labels):
    path = saved("node\tlabel\nn\t{}\nm\t{}\n".format(*labels))
    assert rows_in(path, user=1, item=2) == [("n", labels[0], 1), ("m", labels[1], 1)]


def test_an_event_id_is_kept_only_where_it_clearly_is_one():
    log = {"user": ["a", "b"], "item": ["x", "y"]}
    assert reading_of(log | {"event_id": [7, None]}).interactions.id.to_pylist() == ["7", None]
    assert reading_of(log | {"event_id": [7, 7]}).interactions.id is None
    assert reading_of(log | {"id": [7, 8], "order_id": [7, 8]}).interactions.id is None
    assert reading_of(log | {"id": [7, 8]}, event_id="id").interactions.id.to_pylist() == ["7", "8"]


@pytest.mark.parametrize(
    ("options", "warned"), [({}, 1), ({"time": "Lent"}, 0), ({"time": "none"}, 0)]
)
def test_dates_under_an_unknown_name_are_pointed_out(tmp_path, options, warned):
    (tmp_path / "loans.csv").write_text("user;item;Lent\na;x;14.03.2024\nb;y;15.03.2024\n")
    warnings = reading_of(tmp_path / "loans.csv", **options).warnings
    assert sum("Lent seems to hold dates" in warning for warning in warnings) == warned
