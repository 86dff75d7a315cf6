"""Rows that are not examples, numbers in any country's style, and columns of 0 and 1."""

import csv
import io
import random
import zipfile

import pytest
from helpers.random_text import SEEDS, any_lines
from helpers.reading import examples_in

from elmo_cli import ElmoError
from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.classes import with_one_spelling
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.files import open_source, read_documents, read_inputs, table_in
from elmo_cli.documents.running import running_text
from elmo_cli.documents.sequences import with_tables
from elmo_cli.documents.source import Layout, Rows

BOATS = ["ark", "barge", "canoe", "dhow", "ferry", "gig", "hulk", "junk", "ketch", "launch", "punt", "raft"]
TEXTS = [f"the {boat} left at dawn" for boat in BOATS]
VALUES = [3.5, 12, 0.25, 8, 4.75, 6, 1.5, 9, 2, 7.25, 5, 10.5]  # they add up to 69.75
CLASSES = ["late", "early"] * 6


def table(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def documents(path, annotation, texts=1, usual=None, **layout):
    return list(read_documents(open_source(path, Layout(**layout)), Wanted(annotation, texts, True, usual))[0])


@pytest.fixture
def read(write):
    def targets(annotation, rows, delimiter=",", **layout):
        found = documents(write("a.csv", table(rows, delimiter)), annotation, **layout)
        return [annotation.of(document) for document in found]

    return targets


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ([], [("Total", 69.75)]),
        ([], [("Total for all twelve boats", 69.75), ("Counted at the quay in May", "")]),
        ([], [("Итого", 69.75)]),
        ([], [("", ""), ("Grand total:", 70), ("Average", 5.81)]),
        ([("All boats", 69.75)], []),
        ([("(free text)", "(knots)")], []),
        ([("", "kg")], []),
        ([("Bericht", "Wert"), ("string", "float")], []),
    ],
)
def test_totals_units_and_second_headers_are_left_out(read, caplog, above, below):
    assert read(VALUE, [("text", "value"), *above, *zip(TEXTS, VALUES, strict=True), *below]) == VALUES
    assert "left out" in caplog.text


def test_subtotals_and_the_totals_of_other_tasks_are_left_out(read):
    rows = list(zip(TEXTS, VALUES, strict=True))
    assert read(VALUE, [("text", "value"), *rows[:2], ("Subtotal", 15.5), *rows[2:]]) == VALUES
    assert read(LABEL, [("text", "label"), *zip(TEXTS, CLASSES, strict=True), ("Total", 12)]) == CLASSES
    rows = [(text, n % 2, 1) for n, text in enumerate(TEXTS)]
    assert read(LABELS, [("text", "a", "b"), *rows, ("Gesamt", 6, 12)]) == [["b"], ["a", "b"]] * 6


def test_a_data_frames_total_is_left_out_too():
    records = [{"text": text, "value": value} for text, value in [*zip(TEXTS, VALUES, strict=True), ("Summe", 69.75)]]
    assert [example.gold for example in examples_in("regress", Rows("rows", records))] == VALUES


@pytest.mark.parametrize("text", ["text", "Bericht"])
def test_a_row_that_groups_the_columns_is_a_title(read, text):
    rows = [("Details", "", "Driven by", "", ""), ("Nr", text, *ONE_HOT[0][2:]), *ONE_HOT[1:]]
    assert read(LABELS, rows) == [["sail"], ["oar"], ["motor"]] * 4


def test_dates_are_not_joined_to_the_text(write):
    rows = [("Tag", "Bericht", "Klasse"), *((f"{n + 1} May 2021", t, CLASSES[n]) for n, t in enumerate(TEXTS))]
    assert [document.text for document in documents(write("a.csv", table(rows)), LABEL)] == TEXTS


def test_total_is_a_word_among_words(read):
    words = ["ark", "total", "mean", "gig", "hulk", "average", "junk"]
    assert read(VALUE, [("word", "value"), *zip(words, VALUES, strict=False)]) == VALUES[:7]


def test_a_first_row_with_a_label_of_its_own_is_refused_until_the_flag_settles_it(read):
    rows = list(zip(TEXTS, CLASSES, strict=True))
    assert read(LABEL, [("text", "label"), ("Review", "Sentiment"), *rows]) == CLASSES
    for second in [("Opinión", "Clase"), ("What did you see at the quay?", "Choose one")]:
        for annotation in (LABEL, LABELS):
            with pytest.raises(ElmoError, match=r"line 2: .*second header.*--header"):
                read(annotation, [("text", "label"), second, *rows])
        assert read(LABEL, [("text", "label"), second, *rows], header=True) == [second[1], *CLASSES]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["350", "1.050", "2.400.000"], [350, 1050, 2400000]),
        (["350,5", "1.050", "1.400,25"], [350.5, 1050, 1400.25]),
        (["350.5", "1,050", "-1,400.25"], [350.5, 1050, -1400.25]),
        (["350", "1 050", "1\u202f400,5", "2'000"], [350, 1050, 1400.5, 2000]),
        (["350", "1,25,000", "1,050"], [350, 125000, 1050]),
        (["350", "1.050", "0.125", "1E3", "−2", "7."], [350, 1.05, 0.125, 1000, -2, 7]),
        (["350", "1,050", "0,5", "NA"], [350, 1.05, 0.5, None]),
        (["4.760", "1.050", "2.125"], [4.76, 1.05, 2.125]),
    ],
)
def test_the_other_numbers_settle_what_a_mark_means(read, cells, expected):
    assert read(VALUE, [("report", "price"), *zip(TEXTS, cells, strict=False)]) == expected


@pytest.mark.parametrize(
    ("cells", "delimiter", "phrase"),
    [
        (["350", "700", "1.050"], ",", "line 4: in 1.050, the point .* 1050 for thousands or 1.0500 for decimals"),
        (["125.000", "89.500", "1.050"], ";", "line 2: in 125.000, the point"),
        (["0.5", "700", "1,050"], ",", "line 4: in 1,050, the comma"),
        (["3 kg", "12 kg", "5 kg"], ",", "line 2: the value '3 kg' is not a number. Write it without 'kg'"),
        (["$3.50", "$1,200", "$5"], ",", r"line 2: the value '\$3.50' is not a number"),
        (["5%", "7%", "-1%"], ",", "line 2: the value '5%' is not a number"),
    ],
)
def test_a_doubtful_number_is_blamed_and_not_its_column(read, cells, delimiter, phrase):
    with pytest.raises(ElmoError, match=phrase):
        read(VALUE, [("report", "price"), *zip(TEXTS, cells, strict=False)], delimiter)


@pytest.mark.parametrize("seed", range(60))
def test_a_table_saved_again_gives_the_same_numbers_or_a_refusal(write, seed):
    chance = random.Random(seed)
    values = [round(chance.uniform(-1, 9) * 10 ** chance.randint(1, 4 + seed % 3), seed % 3) for _ in TEXTS]
    group, decimal = chance.choice([("", "."), ("", ","), (",", "."), (".", ","), ("\xa0", ","), ("'", ".")])
    cells = [f"{value:,.{seed % 3}f}".translate({ord(","): group, ord("."): decimal}) for value in values]
    title = chance.choice([[], [("Harbour log",)], [("Harbour log", ""), ("", "")]])
    text = table([*title, ("Bericht", "Höhe"), *zip(TEXTS, cells, strict=True)], chance.choice(",;\t|"))
    try:
        found = documents(write("a.csv", text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"]))), VALUE)
    except ElmoError as error:
        assert "could mark decimals or thousands" in str(error) and seed % 3 == 0 and group in ",."
    else:
        assert [(document.text, VALUE.of(document)) for document in found] == list(zip(TEXTS, values, strict=True))


ONE_HOT = [
    ("id", "text", "sail", "oar", "motor"),
    *([n, t, *(int(n % 3 == k) for k in range(3))] for n, t in enumerate(TEXTS)),
]


def test_a_column_for_each_class_gives_classes(read, write):
    assert read(LABEL, ONE_HOT) == ["sail", "oar", "motor"] * 4
    usual = read_documents(open_source(path := write("b.csv", table(ONE_HOT))), Wanted(LABEL, 1, True))[1]
    assert [LABEL.of(document) for document in documents(path, LABEL, usual=usual)] == ["sail", "oar", "motor"] * 4
    assert [LABEL.of(d) for d in documents(path, LABEL, usual=usual._replace(label=3))] == ["0", "1", "0"] * 4
    for cells in [(1, 0, 1), (0, 0, 0)]:
        with pytest.raises(ElmoError, match=r"line 14: .*--task multilabel"):
            read(LABEL, [*ONE_HOT, (12, "a skiff came by", *cells)])


@pytest.mark.parametrize("odd", ["?", "-", "n/a", "", "yes"])
def test_an_odd_cell_among_zeros_and_ones_is_an_error(read, odd):
    with pytest.raises(ElmoError, match=r'line 14: "oar" is'):
        read(LABELS, [*ONE_HOT, (12, "a skiff came by", 1, odd, 0)])


def test_a_blank_is_a_zero_only_where_zeros_are_left_out(read):
    expected = [["sail"], ["oar"], ["motor"]] * 4
    assert read(LABELS, [*ONE_HOT, (12, "a skiff came by", "", "", "")]) == [*expected, None]
    assert read(LABELS, [[cell or "" for cell in row] for row in ONE_HOT]) == expected


@pytest.mark.parametrize(
    ("labels", "known", "expected"),
    [
        (["1.0", "0.0", "2,0"], ["0", "1", "2"], ["1", "0", "2"]),
        (["1", "2.50", "TRUE"], ["1.0", "2.5", "True"], ["1.0", "2.5", "True"]),
        (["1", "1.0", "1", "401.0"], [], ["1", "1", "1", "401.0"]),
        (["1.1", "1.10", "01"], [], ["1.1", "1.10", "01"]),
        (["1.1", "1.10"], ["1.1"], ["1.1", "1.10"]),
    ],
)
def test_a_number_is_one_class_however_it_was_saved(labels, known, expected):
    documents = [Document("a", annotations={"label": label}) for label in labels]
    assert [LABEL.of(d) for d in with_one_spelling(documents, LABEL, known, Tally())] == expected


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("start", ["Log\r\nDay 2\r\n", "Log\rDay\n", "  ", " @"])
def test_offsets_count_a_cells_own_characters(write, delimiter, start):
    rows = [("id", "text", "label"), *[(1, f"{start}Ulla rows", f'[[{len(start)}, {len(start) + 4}, "PER"]]')] * 2]
    for document in documents(write("a.csv", table(rows, delimiter)), RANGES):
        assert [document.text[start:end] for start, end, *_ in RANGES.of(document)] == ["Ulla"]


def test_spaces_after_every_comma_are_not_text(write):
    (document,) = documents(write("a.csv", 'id, text, label\n1, Ulla rows, "[[0, 4, ""PER""]]"\n'), RANGES)
    assert document.text == "Ulla rows"


def test_a_cell_past_the_limit_is_named(read):
    limit = csv.field_size_limit(50)
    try:
        with pytest.raises(ElmoError, match="line 14: a cell passes the limit of 50 characters"):
            read(LABEL, [("text", "label"), *zip(TEXTS, CLASSES, strict=True), ("ferry\n" * 20, "late")])
    finally:
        csv.field_size_limit(limit)


def test_train_and_fit_find_the_same_columns_of_text_in_a_workbook(tmp_path):
    rows = [("Betreff", "Nachricht", "Klasse"), *zip(TEXTS, TEXTS[::-1], CLASSES, strict=True)]
    cover = '<table:table table:name="cover"><table:table-row>{}</table:table-row></table:table>'.format
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    sheets = f'{cover(cell("Exported in May"))}<table:table table:name="a">{body}</table:table>'
    with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:body>{sheets}</office:body>")
    first = [TEXTS[0], TEXTS[-1]]
    assert list(running_text(path, None, Layout()))[:2] == first
    assert documents(path, LABEL)[0].text == " ".join(first)
    assert [documents(path, LABEL, 2)[0].text, documents(path, LABEL, 2)[0].second.text] == first


@pytest.mark.parametrize("cells", [["K3R:T9A", "W5*", "G7D", "L2P"], ["p.Lys3Arg", "p.Trp5Ter", "p.Gly7="]])
def test_mutations_are_not_words(read, cells):
    with pytest.raises(ElmoError, match=r"lists mutations.*whole sequence"):
        read(VALUE, [("variant", "fitness"), *zip(cells, VALUES, strict=False)])
    rows = [(cell, "MKTAYIAKQRQISFVKSH", value) for cell, value in zip(cells, VALUES, strict=False)]
    assert read(VALUE, [("variant", "mutated_sequence", "fitness"), *rows]) == VALUES[: len(cells)]


@pytest.mark.parametrize(
    ("headers", "ids"),
    [
        (["sp|P1|A_X Some protein", "tr|P1-2|B_X"], ["P1", "P1-2"]),
        (["sp|P1|A_X", "tr|P2|B_X"], ["A_X", "B_X"]),
        (["P1", "P2"], ["sp|P1|A_X Some protein", "tr|P2|B_X"]),
    ],
)
def test_uniprots_ids_match_by_accession_or_name(write, headers, ids):
    fasta = write("a.fasta", f">{headers[0]}\nMKVLA\n>{headers[1]}\nGSHMK\n")
    values = write("a.tsv", table([("Entry", "value"), (ids[1], 0.5), (ids[0], 2)], "\t"))
    ((rows,),) = with_tables([[fasta, values]], Layout(), None)
    assert [(e.documents[0].text, e.gold) for e in examples_in("regress", rows)] == [("MKVLA", 2), ("GSHMK", 0.5)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("streamed", [False, True])
def test_any_table_that_python_writes_is_read_back(tmp_path, seed, delimiter, streamed):
    lines = any_lines(seed)
    rows = [
        [f"label {n % 3}", f"a{line}\n{lines[n - 1]}b" if n % 4 == 1 else f"a{line}b"] for n, line in enumerate(lines)
    ]
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["label", "text"], *rows])
    found = table_in(open_source(tmp_path / "a.csv", streamed=streamed), Wanted())
    assert [list(row.values()) for _, row in found.rows] == rows


def test_a_cell_keeps_a_byte_order_mark_that_starts_one_of_its_lines(write):
    path = write("a.csv", 'text,label\n"Ida\n\ufeffrows",x\n')
    assert documents(path, LABEL)[0].text == "Ida\n\ufeffrows"


def test_a_column_named_text_is_not_taken_for_the_labels(read):
    rows = [(f"oar and {word}", f"x{n}|y{n}") for n, word in enumerate(["sail", "mast", "sail", "mast"])]
    assert read(LABELS, [("text", "found"), *rows]) == [cell.split("|") for _, cell in rows]


def test_rows_that_lack_the_text_keep_their_places_and_are_counted(tmp_path, caplog):
    lines = [
        '{"text": "the ark left"}',
        '{"text": ""}',
        '{"remark": "the gig left"}',
        '{"text": "a dhow"}',
        '{"id": 5}',
    ]
    (path := tmp_path / "notes.jsonl").write_text("\n".join(lines))
    found = [document.text for document in read_inputs(open_source(path), Wanted(LABEL))]
    assert found == ["the ark left", "", "", "a dhow", ""]
    assert "rows with no 'text', read as having no text: 2 (first: line 3)" in caplog.text
