"""The encoding is guessed or given, and is always reported."""

import io

import numpy as np
import pytest

import quenched as qn

rng = np.random.default_rng(0)
AREA, PRICE = rng.integers(1000, 90_000, 3000), rng.integers(100, 999, 3000)
HEADER, TOWNS = "area;town;price", "Bonn Oslo Rome"
NAMES = {
    "German": ("Fläche;Straße;Größe", "Düsseldorf Köln München"),
    "French": ("superficie;région;coût", "Besançon Orléans Sète"),
    "Czech": ("výměra;město;částka", "Děčín Plzeň Třebíč"),
    "Croatian": ("površina;općina;cijena", "Čakovec Đakovo Šibenik"),
    "Polish": ("powierzchnia;miejscowość;wartość", "Gdańsk Kraków Łódź"),
    "Russian": ("площадь;город;цена", "Казань Москва Омск"),
    "Japanese": ("面積;都市;価格", "大阪 札幌 東京"),
    "Chinese": ("面积;城市;价格", "上海 北京 广州"),
}
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
LEGACY = [
    *[("German", "cp1252"), ("French", "cp1252"), ("Czech", "cp1250"), ("Croatian", "cp1250"), ("Polish", "cp1250")],
    *[("Russian", "cp1251"), ("Japanese", "shift_jis"), ("Chinese", "gbk"), ("French", "mac_roman")],
]
# Their bytes are letters in another code page too, which the detector prefers.
MISJUDGED = [("Polish", "cp1250"), ("French", "mac_roman")]


def saved(encoding, header=HEADER, towns=TOWNS, rows=40, area=str):
    lines = [f"{area(AREA[i])};{towns.split()[i % 3]};{PRICE[i]}" for i in range(rows)]
    return io.BytesIO("\r\n".join([header, *lines, ""]).encode(encoding))


def assert_numbers(table, rows=40):
    np.testing.assert_allclose(table.X[:, 0], (AREA[:rows] - AREA[:rows].mean()) / AREA[:rows].std())
    np.testing.assert_array_equal(table.y, PRICE[:rows])
    assert sorted(map(tuple, table.X[:, 1:].T > 0)) == sorted(tuple(np.arange(rows) % 3 == k) for k in range(3))


def assert_names(table, language):
    header, towns = NAMES[language]
    area, town, price = header.split(";")
    assert (table.target, set(table.inputs)) == (price, {area, *(f"{town}={name}" for name in towns.split())})


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("language", NAMES)
def test_unicode(language, encoding):
    table = qn.read_table(saved(encoding, *NAMES[language]))
    assert_numbers(table)
    assert_names(table, language)


@pytest.mark.parametrize("rows", [9, 40, 3000])
@pytest.mark.parametrize(("language", "encoding"), LEGACY)
def test_numbers_in_a_code_page(language, encoding, rows):
    assert_numbers(qn.read_table(saved(encoding, *NAMES[language], rows)), rows)


@pytest.mark.parametrize(
    ("language", "encoding"),
    [
        pytest.param(*case, marks=pytest.mark.xfail(case in MISJUDGED, reason="misjudged", raises=AssertionError))
        for case in LEGACY
    ],
)
def test_names_in_a_code_page(language, encoding):
    assert_names(qn.read_table(saved(encoding, *NAMES[language])), language)


@pytest.mark.parametrize(("language", "encoding"), LEGACY)
def test_a_given_encoding_is_used_and_reported(language, encoding):
    table = qn.read_table(saved(encoding, *NAMES[language]), encoding=encoding)
    assert_names(table, language)
    assert f"The text was read as {encoding.replace('_', '-')}." in table.summary()


def test_utf_8_is_never_taken_for_a_code_page():
    padded = saved("utf-8", *NAMES["German"], rows=9).getvalue() + bytes(300)
    assert_names(qn.read_table(io.BytesIO(padded)), "German")


def test_a_guess_is_reported():
    assert "The text was read as ascii." in qn.read_table(saved("ascii")).notes
    for encoding in ("utf-8", "utf-16", "cp1250"):
        assert f"read as {encoding}. That is a guess" in str(qn.read_table(saved(encoding, *NAMES["Czech"])))


@pytest.mark.parametrize("rows", [9, 40, 3000])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("form", ["€{}", "{} €", "{}€", "£{}", "{} £", "¥{}", "{} °C", "{} µm", "{} m²", "{:_}"])
def test_units_and_no_break_spaces(form, encoding, rows):
    source = saved(encoding, rows=rows, area=lambda value: form.format(value).replace("_", "\xa0"))
    assert_numbers(qn.read_table(source), rows)


@pytest.mark.parametrize("form", ["£{}", "{} £", "¥{}", "{} €"])
def test_prices_survive_a_western_file_taken_for_cp1250(form):
    assert_numbers(qn.read_table(saved("cp1252", area=form.format), encoding="cp1250"))


@pytest.mark.parametrize("delimiter", "|;")
@pytest.mark.parametrize(
    ("target", "towns"),
    [("año", "León Logroño Lugo"), ("Höhe", "Köln Ulm Bonn"), ("prix (€)", "thé café lait"), ("não", "Belém São Rio")],
)
def test_a_few_western_accents_are_never_another_script(target, towns, delimiter):
    source = saved("cp1252", f"area;town;{target}", towns, area=lambda value: f"{value:_}".replace("_", "\xa0"))
    table = qn.read_table(io.BytesIO(source.getvalue().replace(b";", delimiter.encode())), target=target)
    assert_numbers(table)
    assert set(table.inputs[1:]) == {f"town={town}" for town in towns.split()}


def test_an_error_names_a_guessed_code_page():
    with pytest.raises(qn.InputError, match=r"no column 'coût'.*That is a guess.*--encoding"):
        qn.read_table(saved("mac_roman", *NAMES["French"]), target="coût")


def test_utf_16_with_old_line_ends_and_a_line_feed_byte():
    content = saved("utf-16", *NAMES["Chinese"]).getvalue().decode("utf-16").replace("\n", "").encode("utf-16")
    assert_names(qn.read_table(io.BytesIO(content)), "Chinese")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_late_in_a_long_file(encoding):
    content = saved(encoding, rows=3000).getvalue() + "1234;Köln;567\r\n1234;Bonn;567\r\n".encode(encoding)
    table = qn.read_table(io.BytesIO(content))
    assert table.X.shape == (3002, 5) and table.y.tolist() == [*PRICE, 567, 567]


def test_further_rows_are_read_in_the_first_tables_code_page():
    table = qn.read_table(saved("cp1250", *NAMES["Polish"]), encoding="windows-1250")
    for encoding in ("cp1250", "utf-16"):
        np.testing.assert_array_equal(table.encode(saved(encoding, *NAMES["Polish"], rows=9)), table.X[:9])


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("utf-8", "not utf-8 text"),
        ("utf-16-le", "utf-16-le.*--encoding"),
        ("cp500", "read as cp500, this is not a text table"),
        ("hex", "not known"),
        (1252, "not known"),
    ],
)
def test_a_wrong_encoding_is_refused(encoding, message):
    content = saved("cp1252", towns="Köln Oslo Rome").getvalue()
    with pytest.raises(qn.InputError, match=message):
        qn.read_table(io.BytesIO(content + b"\n" * (len(content) % 2)), encoding=encoding)


def test_binary_files_are_refused():
    array = io.BytesIO()
    np.save(array, np.sqrt(AREA))
    for content in (array.getvalue(), np.random.default_rng(0).bytes(5000)):
        with pytest.raises(qn.InputError, match="not a text table"):
            qn.read_table(io.BytesIO(content))
