"""Recognizes a column's role, such as user, item or time, from its name in several languages.

Names are compared in their `plain` form, so `Customer ID` and `customer_id` are both `customerid`.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

_USERS = "user|customer|member|visitor|reviewer|household|account"
_ITEMS = "item|product|movie|book|artist|track|article|sku|asin|isbn|stockcode"
_LESS_CERTAIN_ITEMS = "song|game|app|video|film|anime|recipe|business|parentasin"
_BASKETS = "invoice|order|basket|transaction|session"
_LANGUAGE = "(en|de|fr|es|it|nl|pt|pl|sv|da|ja|zh)([a-z]{2})?"
_CODE = "no|nr|num|number|code|key|idx|uuid"
_EVENT_WORDS = (
    "event|order|invoice|transaction|purchase|sale|review|rating|visit|click|view|action|"
    "interaction|checkin|create|created|ordered|purchased|rated|played|viewed|watched|occurred"
)

# In the commonest languages of Europe and East Asia.
_FOREIGN_USERS = (
    "kunden?|kund|klant|cliente?|klient|klienta|usu[aá]rio|顧客|会員|客户|用户|고객|회원"
)
_FOREIGN_ITEMS = (
    "artikel|produkt|produktu|produit|producto|produto|prodotto|art[ií]culo|articolo|商品|상품"
)
_FOREIGN_BASKETS = "bestell(ung)?|auftrags?|rechnungs?|commande|pedido|ordine|ordre|注文|订单|주문"
_FOREIGN_CODE = (
    "id|n[orº]|n|nummer|num[ée]ro|número|code|c[óo]d(igo|ice)?|kod|réf(érence)?|"
    "番号|コード|编号|号|번호|코드"
)
_FOREIGN_QUANTITY = (
    "(bestell)?menge|anzahl|stückzahl|aantal|antall?|quantit[ée]|qté|cantidad|quantidade|qtde?|"
    "quantit[àa]|ilość|količina|množství|количество|数量|個数|수량"
)


def _with_code(words: str) -> str:
    """A pattern for the words joined to a word for id, as in `Kundennummer` and `ID du client`."""
    return f"({words})({_FOREIGN_CODE})|({_FOREIGN_CODE})(d[euo]|del|dela)?({words})"


# Each role's patterns, the surest first. A later one counts only where no earlier one matches.
_PATTERNS = {
    "user": (
        f"({_USERS})(id)?",
        f"({_USERS})({_CODE}|pseudoid)|uid|clientid",
        f"({_USERS})name",
        f"({_USERS}|buyer|billing)?email(address|billing)?",
        "(buyer|shopper|patron)(user)?id",
        _with_code(_FOREIGN_USERS),
        "(buyer|shopper)(user)?(name)?",
        _FOREIGN_USERS,
    ),
    "item": (
        f"({_ITEMS})(id)?",
        f"({_ITEMS})({_CODE})|iid",
        f"({_LESS_CERTAIN_ITEMS})id|parentasin|listingid",
        f"({_LESS_CERTAIN_ITEMS})|({_ITEMS}|{_LESS_CERTAIN_ITEMS})(name|title)",
        "lineitem(name|title)",
        "lineitemsku",
        _with_code(_FOREIGN_ITEMS),
        _FOREIGN_ITEMS,
    ),
    "source": ("(source|src|from)(node)?(id)?|node1|id1",),
    "target": ("(target|dst|to)(node)?(id)?|node2|id2",),
    "weight": (
        "weight|rating|overall|quantity|count|plays",
        "(book|movie|star|user|my|review)rating|ratings|stars|qty|(play|listen)count|"
        "(order|lineitem)quantity|(quantity|qty)ordered",
        _FOREIGN_QUANTITY,
    ),
    "time": (
        "time|timestamp|date|datetime",
        f"ts|tdat|unix({_EVENT_WORDS})?time(stamp)?|(time|timestamp|date)(utc|ms)",
        f"({_EVENT_WORDS})(time|timestamp|date|datetime|ts|at|on)(utc|ms)?|dateadded",
        "datehour(minute)?(yyyymmddhh(mm)?)?",
    ),
    "event": (
        "event|eventtype",
        "eventname|(action|behaviou?r|interaction)(type)?|(feedback|activity|engagement)type",
        "type",
    ),
    "event_id": ("(event|interaction)(id|uuid)",),
    "basket": (
        f"({_BASKETS})(id|{_CODE})?",
        "(user|customer|visitor)session(id)?",
        f"({_FOREIGN_BASKETS}|order)id|id({_FOREIGN_BASKETS})",
        f"{_with_code(_FOREIGN_BASKETS)}|ordernummer",
        "bestellung|commande|pedido|ordine",
    ),
    "label": ("label",),
    "title": (
        "title",
        "name",
        f"({_ITEMS}|{_LESS_CERTAIN_ITEMS}|prod|post|display)(title|name)",
        "tit(el|re|olo)|t[ií]tulo|tytuł|nom|nombre|nome|naam|namn|navn|nazwa|název|название|"
        "наименование|商品名称?|(artikel|produkt|product)(name|naam|titel)|(artikel)?bezeichnung|"
        "d[ée]signation|libell[ée]|(nom|nombre|nome)(du|del|do)?"
        "(produit|producto|prodotto|produto|art[ií]culo)|"
        "produktnamn|benämning|varenavn|tuotenimi|nazwaproduktu|názevproduktu|названиетовара|"
        "ürünadı|상품명|タイトル",
        f"(product)?(title|name)({_LANGUAGE})|({_LANGUAGE})(title|name)(short)?",
        "(item|product)?description|descri[çc][ãa]o|descripci[óo]n|descrizione|omschrijving",
    ),
    "id": ("id|node(id)?",),
}
# Header detection ignores these patterns, since such words are as likely to be cell values.
_MORE_PATTERNS = {
    "sku": ("(variant)?sku",),
    "group": (
        "(url|product)?handle(id)?|g?itemgroupid|(post|product|item)?parent(id|sku|asin|code)?",
        "(product|variant|variation)group(id)?|(master|main|base)(id|sku|productid)|productid",
    ),
    "status": (
        "(financial|order|payment|transaction|post|item|bestell|zahlungs)?status|"
        "(order|payment)state|statut|estado|stato",
    ),
    "cancelled": ("(is)?(cancell?ed|voided|refunded)(at|on|date)?|cancell?(ation)?date",),
}
_IDENTIFIER = re.compile(
    f".*(id|{_CODE}|sku|handle|slug|ean|gtin|upc|isbn(1[03])?|asin|mpn|nummer|ref(erence)?|"
    f"référence|referencia|c[óo]digo|codice)|{_ITEMS}|{_LESS_CERTAIN_ITEMS}"
)
_DATE_WORDS = re.compile(
    r"\b(date|day|added|created|updated|modified|released?|published|launch(ed)?|listed|since|"
    r"joined|registered|born|birth(day)?|dob|signup|until|"
    r"expir(es|y)|at|on|\w*datum|erstellt|angelegt|seit|fecha|data|ajouté|créé)\b"
)
# Columns whose value a variant never takes from its product, such as a barcode or a sale price.
_VARIANTS_OWN = re.compile(
    r"^variant|^option\dvalue|(sale|special)price|compareat|barcode|gtin|^(ean|upc|mpn|sku|id)$"
)
_NUMBER_WORDS = re.compile("count|hand|price|value|size")  # `on hand` is no date
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|_")  # in `createdAt` and `created_at`
_TRAILING_REMARK = re.compile(r" ?[(\[].*[)\]]$")
_ANY_ROLE = re.compile("|".join(pattern for tiers in _PATTERNS.values() for pattern in tiers))
_ALSO_VALUES = re.compile(f"{_BASKETS}|email")  # as likely an item, or a type of event


def bare(name: str) -> str:
    """A column's name without the type that RecBole's files add to it."""
    return re.sub(r":(token|float)(_seq)?$", "", name.strip())


@lru_cache(1 << 12)
def plain(name: str) -> str:
    """A column's name without case or punctuation."""
    return re.sub(r"[\W_]", "", bare(name).casefold())


def is_known(name: str) -> bool:
    """Whether a cell reads as the name of a column."""
    return bool(_ANY_ROLE.fullmatch(plain(name)) and not _ALSO_VALUES.fullmatch(plain(name)))


def is_quantity(name: str) -> bool:
    return bool(re.search(f"qty|quantity|^units|^({_FOREIGN_QUANTITY})$", plain(name)))


def is_money(name: str) -> bool:
    return bool(re.search("price|cost|msrp|preis|prix|pre[cçz]|prijs|pris|cena", plain(name)))


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(plain(name)))


def is_date(name: str) -> bool:
    words = _WORD_BREAK.sub(" ", name).casefold()
    return bool(_DATE_WORDS.search(words)) and not _NUMBER_WORDS.search(words)


def without_time_words(name: str) -> str:
    """The plain name without words for dates and times: `order` for `Order_Date`."""
    words = "timeofday|date|time|day|hour|clock|datum|(uhr)?zeit|heure|fecha|hora|data|ora|tijd"
    return re.sub(words, "", plain(name))


def is_of_variants(name: str) -> bool:
    """Whether the column is a field of variants, such as `variants.price`, other than an id."""
    return bool(re.search(r"(?i)(^|\.)varia(nts|tions)\.", name)) and not is_identifier(name)


def is_variants_own(name: str) -> bool:
    """Whether the column is specific to a variant, and so never inherits the product's value."""
    return bool(_VARIANTS_OWN.search(plain(name)))


def candidates(role: str, names: Sequence[str]) -> list[int]:
    """The positions of the names that suit a role best. A title may have a remark: `Name (en)`."""
    found = _candidates(role, names)
    if found or role != "title":
        return found
    return _candidates(role, [_TRAILING_REMARK.sub("", name) for name in names])


def _candidates(role: str, names: Sequence[str]) -> list[int]:
    plain_names = [plain(name) for name in names]
    for pattern in (_PATTERNS | _MORE_PATTERNS)[role]:
        found = [n for n, name in enumerate(plain_names) if re.fullmatch(pattern, name)]
        if len(found) == 1 and plain_names[found[0]] == "weight":
            # Beside a quantity, `weight` may be kilograms, so the user has to choose.
            found += [n for n, name in enumerate(names) if is_quantity(name)]
        if found:
            return found
    return []
