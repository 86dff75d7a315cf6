"""`predict --fill`, by the reading of openpyxl, calamine and Python's csv module, and the loop of correcting it."""

import csv
import gzip
import io
import os
import random
import re
import zipfile
from functools import cache
from pathlib import Path

import openpyxl
import pandas
import pytest
import xlsxwriter
from helpers.labelled import SMALL, classified, paired
from msgspec import structs
from python_calamine import CalamineWorkbook

from elmo_cli import ElmoError, Task
from elmo_cli.documents.document import Document
from elmo_cli.documents.files import open_source
from elmo_cli.documents.source import Layout
from elmo_cli.evaluation.doubts import doubts
from elmo_cli.learning.detect import task_of
from elmo_cli.tasks.checks import digest
from elmo_cli.tasks.datasets import read_gold

TASKS = Path(__file__).parents[1] / "samples/task-3/tasks"
ADDED = ["elmo_confidence", "elmo_check", "predicted_by"]
ROWS = list(dict(classified(300, seed=5)).items())[:70]
TABLE = [["text", "label"], *([text, label if n < 10 else ""] for n, (text, label) in enumerate(ROWS))]
DOT = b"GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;".ljust(64, b"\0")
OTHER = {"first": "second", "second": "first"}


@cache
def task(name="classify", *labels):
    """With other names for its labels, if those are given."""
    loaded = Task.load(TASKS / name, threads=1)
    if labels:
        loaded.fitted.schema = structs.replace(loaded.fitted.schema, labels=list(labels))
    return loaded


def save(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def load(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def save_book(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    book.save(path)
    return path


def fill(path, by=None, **options):
    out = path.with_stem(f"{path.stem}-filled")
    return out, (by or task()).predict_file(path, out, fill=True, **options)


def gold(path, name="classify", **layout):
    kind = task(name).fitted.kind
    return {d.text: kind.annotation.of(d) for d in read_gold(kind, [open_source(path, Layout(**layout))]).documents}


def report(path):
    """A workbook with what a library that loads and saves it would lose."""
    with xlsxwriter.Workbook(path) as book:
        cover, sheet, counts = map(book.add_worksheet, ["About", "R&D <texts>", "Counts"])
        bold, italic = book.add_format({"bold": True}), book.add_format({"italic": True})
        cover.write("A1", "Made up")
        sheet.merge_range("A1:F1", "Our survey", bold)
        sheet.set_column("C:C", 12, italic)
        columns = [{"header": name, "header_format": bold} for name in ("id", "text", "label", "size")]
        columns[0]["total_string"], columns[3]["total_function"], columns[3]["total_value"] = "Total", "sum", 999
        sheet.add_table("A3:D25", {"columns": columns, "total_row": True})
        for number, (text, label) in zip([*range(4, 14), *range(15, 25)], TABLE[6:26], strict=True):
            sheet.write_row(f"A{number}", [number, text, label])
            sheet.write_formula(f"D{number}", f"=LEN(B{number})", None, len(text))
        sheet.write_formula("C15", '=IF(A15>99,"first","")', None, "")
        sheet.write("C16", "n/a")
        sheet.write_blank("C17", None, bold)
        sheet.data_validation("C4:C24", {"validate": "list", "source": ["first", "second"]})
        sheet.write_comment("B5", "Odd")
        sheet.insert_textbox("K5", "A shape")
        counts.write_formula("A1", "=COUNTA('R&D <texts>'!C4:C24)", None, 7)
        chart = book.add_chart({"type": "column"})
        chart.add_series({"values": "=Counts!$A$1:$A$1"})
        counts.insert_chart("C1", chart)
        counts.insert_image("A5", "dot.gif", {"image_data": io.BytesIO(DOT)})
    return path


def test_a_workbook_keeps_its_macros(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsm") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(TABLE):
            sheet.write_row(number, 0, row)
        book.add_vba_project(io.BytesIO(b"macros"), is_stream=True)
    book = openpyxl.load_workbook(fill(path)[0], keep_vba=True)
    assert book.vba_archive.read("xl/vbaProject.bin") == b"macros" and all(row[1] for row in book.active.values)
    assert b"macroEnabled" in book.vba_archive.read("[Content_Types].xml")


def test_a_workbook_comes_back_as_it_was(tmp_path):
    out, result = fill(path := report(tmp_path / "report.xlsx"))
    rows = [*range(9, 14), *range(17, 25)]
    assert result["examples"] == len(rows)
    with zipfile.ZipFile(path) as before, zipfile.ZipFile(out) as after:
        assert before.namelist() == after.namelist()
        changed = {name for name in before.namelist() if before.read(name) != after.read(name)}
    assert changed <= {"xl/worksheets/sheet2.xml", "xl/tables/table1.xml", "xl/workbook.xml"}
    for saved_values in (False, True):
        old, new = (openpyxl.load_workbook(book, data_only=saved_values).worksheets[1] for book in (path, out))
        cells = [(cell, new[cell.coordinate]) for row in old["A1:D25"] for cell in row]
        assert [a.coordinate for a, b in cells if a.value != b.value] == [f"C{row}" for row in rows]
        assert all(a.style_id == b.style_id for a, b in cells if a.has_style)
    expected = task().predict([new[f"B{row}"].value for row in rows])
    assert [new[f"C{row}"].value for row in rows] == [record["label"] for record in expected]
    assert [new[f"E{row}"].value for row in rows] == pytest.approx([r["confidence"] for r in expected], abs=0.011)
    assert [cell.value for cell in new[3][4:7]] == ADDED == new.tables["Table1"].column_names[4:]
    assert (new.tables["Table1"].ref, new.tables["Table1"].autoFilter.ref) == ("A3:G25", "A3:G24")
    assert new["E3"].font.b and new["C9"].font.i and new["C17"].font.b and new["B5"].comment.text == "Odd"
    assert new.merged_cells == old.merged_cells and new.data_validations == old.data_validations
    by_calamine = CalamineWorkbook.from_path(out).get_sheet_by_index(1).to_python()
    streamed = openpyxl.load_workbook(out, read_only=True, data_only=True).worksheets[1].values
    assert by_calamine == [["" if cell is None else cell for cell in row] for row in streamed]
    assert gold(out) == gold(path)


def test_merged_cells_and_totals_are_left_alone_and_a_filter_takes_in_the_new_columns(tmp_path):
    book = openpyxl.load_workbook(save_book(path := tmp_path / "a.xlsx", [*TABLE[:14], ["Total", "", "=1+1"]]))
    book.active.merge_cells("A12:B12")
    book.active.auto_filter.ref = "A1:C14"
    book.calculation = None
    book.save(path)
    new = openpyxl.load_workbook(fill(path)[0])
    assert [bool(new.active[f"B{row}"].value) for row in (12, 13, 14, 15)] == [False, True, True, False]
    assert new.active["C15"].value == "=1+1" and new.active.auto_filter.ref == "A1:F14"
    assert new.calculation.fullCalcOnLoad


def test_counts_beside_a_workbooks_table_stay_where_they_are(tmp_path):
    rows = [TABLE[0], [*TABLE[1], "", "first", 4], *TABLE[2:20], [*TABLE[20], "", "second", 6], ["", "", "", "all", 10]]
    out, result = fill(save_book(tmp_path / "a.xlsx", rows))
    found = list(openpyxl.load_workbook(out).active.values)
    assert (result["given"], result["examples"], len(gold(out))) == (10, 10, 10) and found[0][5:] == (*ADDED,)
    assert [found[n][3:5] for n in (1, 20, 21)] == [("first", 4), ("second", 6), ("all", 10)]


@pytest.mark.parametrize(("name", "column", "label"), [("classify", "label", "first"), ("regress", "value", 3)])
def test_cells_that_only_stand_for_no_label_are_named(elmo, tmp_path, name, column, label):
    path = save(tmp_path / "a.csv", [["text", column], *([t, label if own else "NA"] for t, own in TABLE[1:])])
    run = elmo("predict", TASKS / name, path, "--fill", "--out", tmp_path / "b.csv")
    assert re.search("'NA'.*only empty cells.*: 60 .first: line 12", " ".join(run.err.split()))


def test_learn_does_not_pass_over_the_column_that_was_filled(tmp_path):
    rows = [["text", "theme", "category"], *([*row, "xy"[n % 2]] for n, row in enumerate(TABLE[1:]))]
    with pytest.raises(ElmoError, match="'theme' or 'category'"):
        task_of([fill(save(tmp_path / "a.csv", rows), label="theme")[0]], Layout(), None)


def test_a_sheet_may_have_prefixes_and_no_references(tmp_path):
    plain, odd = save_book(tmp_path / "plain.xlsx", TABLE[:14]), tmp_path / "odd.xlsx"
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(odd, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            if name.endswith("sheet1.xml"):
                xml = re.sub(r' r="\w+"', "", re.sub(r"<(/?)(?=\w)", r"<\1x:", xml)).replace("xmlns=", "xmlns:x=")
            target.writestr(name, xml)
    first, second = (list(openpyxl.load_workbook(fill(path)[0]).active.values) for path in (plain, odd))
    assert first == second and first[-1][1] in OTHER


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        (("0", "1"), (0, 1)),
        (("0", "1"), ("0", "1")),
        (("01", "1.10"), ("01", "1.10")),
        (("false", "true"), (False, True)),
        (("good", "poor"), ("Good", "POOR")),
        (("<b>&", 'é, "x"'), ("<b>&", 'é, "x"')),
    ],
)
def test_labels_are_spelled_and_typed_as_the_users_are(tmp_path, labels, cells):
    cell_of = {"label": "label", "": "", "first": cells[0], "second": cells[1]}
    rows, by = [[text, cell_of[label]] for text, label in TABLE], task("classify", *labels)
    expected = [cell_of[record["label"]] for record in task().predict([text for text, _ in ROWS[10:]])]
    out = fill(save_book(tmp_path / "a.xlsx", rows), by)[0]
    assert [repr(cell.value) for cell in openpyxl.load_workbook(out).active["B"][11:]] == list(map(repr, expected))
    assert len(gold(out)) == 10
    assert [row[1] for row in load(fill(save(tmp_path / "a.csv", rows), by)[0])[11:]] == list(map(str, expected))


def test_no_label_becomes_a_formula_and_a_table_of_texts_gets_a_column(tmp_path):
    rows, by = [["id", "text"], *enumerate(text for text, _ in ROWS)], task("classify", "=1+1", "@SUM(A1)")
    column = openpyxl.load_workbook(fill(save_book(tmp_path / "a.xlsx", rows), by)[0]).active["C"]
    assert {(cell.value, cell.data_type) for cell in column} == {("label", "s"), ("=1+1", "s"), ("@SUM(A1)", "s")}
    out = fill(save(tmp_path / "a.csv", rows), by)[0]
    assert {row[2] for row in load(out)} == {"label", " =1+1", " @SUM(A1)"}
    assert load(fill(out, by)[0]) == load(out)


@pytest.mark.parametrize(
    ("delimiter", "encoding", "start", "end", "quoting"),
    [
        (",", "utf-8", "\ufeff", "\r\n", csv.QUOTE_MINIMAL),
        (";", "cp1252", "sep=;\r\nOur survey\r\n\r\n", "\r\n", csv.QUOTE_MINIMAL),
        ("\t", "utf-16-le", "\ufeff", "\r\n", csv.QUOTE_MINIMAL),
        (",", "utf-16-be", "\ufeff", "\r", csv.QUOTE_ALL),
        ("|", "utf-8", "", "\n", csv.QUOTE_ALL),
    ],
)
def test_a_delimited_file_keeps_its_bytes(write, delimiter, encoding, start, end, quoting):
    def line(cells):
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    notes = ["note", 'é "x", y;\tz|', "two\r\nlines\n", " 007 ", "=1+1"]
    rows = [[notes[n and 1 + n % 4], text, label, "end"] for n, (text, label) in enumerate(TABLE[:20])]
    content = start + end.join([*map(line, rows[:15]), "", *map(line, rows[15:])])
    out, result = fill(write("a.csv", content.encode(encoding)), encoding=encoding)
    labels = [
        "label",
        *(label for _, label in ROWS[:10]),
        *(r["label"] for r in task().predict(text for text, _ in ROWS[10:19])),
    ]
    added = rf"({re.escape(delimiter)}[^\r\n]*){{3}}"
    lines = [re.escape(line([*row[:2], label, row[3]])) + added for row, label in zip(rows, labels, strict=True)]
    assert re.fullmatch(re.escape(start) + end.join([*lines[:15], "", *lines[15:]]), out.read_bytes().decode(encoding))
    assert result["examples"] == 9 and fill(out, encoding=encoding)[0].read_bytes() == out.read_bytes()


def test_quotation_marks_may_be_part_of_a_tsv_files_text(write):
    lines = ["text\tlabel", *map("\t".join, TABLE[1:11]), '"The cat sees a dog\t', 'The dog" sees a cat\t']
    found = fill(write("a.tsv", "\n".join(lines) + "\n"))[0].read_text().splitlines()
    assert [line.split("\t")[:2] for line in found[-2:]] == [[lines[-2][:-1], "first"], [lines[-1][:-1], "second"]]


def test_the_least_sure_rows_are_marked_and_the_estimate_adds_up_their_confidences(elmo, tmp_path):
    chance = random.Random(0)
    texts = [" ".join(chance.sample(words := text.split(), len(words))) for text, _ in ROWS[10:]]
    path, out = save(tmp_path / "a.csv", [*TABLE[:11], *([text, ""] for text in texts)]), tmp_path / "b.csv"
    result = elmo("predict", TASKS / "classify", path, "--fill", "--out", out, "--json").json
    confidences = [record["confidence"] for record in task().predict(texts)]
    marked = [confidence for confidence, row in zip(confidences, load(out)[11:], strict=True) if row[3] == "check"]
    assert sorted(marked) == sorted(confidences)[:6] and (result["to_check"], result["given"]) == (6, 10)
    assert result["expected_accuracy"] == pytest.approx(100 * sum(confidences) / 60, abs=0.01)
    assert result["expected_after_checking"] == pytest.approx(100 * (sum(confidences) + 6 - sum(marked)) / 60, abs=0.01)


def test_a_wrong_label_is_doubted_until_it_is_confirmed(tmp_path):
    rows = [list(row) for row in TABLE]
    rows[6][1] = OTHER[right := rows[6][1]]
    found = load(fill(save(tmp_path / "a.csv", rows))[0])
    assert [(row[:2], row[3]) for row in found[1:11] if row[3]] == [(rows[6], f"doubt: {right}?")]
    found[6][3] = "ok"
    assert fill(save(tmp_path / "b.csv", found))[1]["doubted"] == 0


@pytest.mark.parametrize(("name", "doubt"), [("why?", "doubt: why??"), ('so? "no"', r'doubt: "so? \"no\""?')])
def test_a_doubt_is_not_taken_for_a_note_when_its_label_has_a_question_mark(tmp_path, name, doubt):
    names = {TABLE[6][1]: name, OTHER[TABLE[6][1]]: "other"}
    rows, by = [[text, names.get(label, label)] for text, label in TABLE], task("classify", *map(names.get, OTHER))
    rows[6][1] = "other"
    fill(path := save(tmp_path / "a.csv", rows), by)
    assert load(fill(path, by, overwrite=True)[0])[6][3] == doubt


def test_a_wrong_label_is_doubted_though_the_task_has_learned_it_by_heart():
    chance = random.Random(0)

    def document(topic, label):
        words = [f"{chance.choice(['any', topic])}{chance.randrange(12)}" for _ in range(10)]
        chances = {other: 0.8 if other == label else 0.1 for other in "abc"}
        return Document(" ".join(words), tuple(words), annotations={"label": label}, probabilities=chances)

    pairs = [("a", "b"), ("c", "a"), *zip("abc" * 20, "abc" * 20, strict=True)]
    given, filled = [(document(*pair), pair[1]) for pair in pairs], [document(topic, topic) for topic in "abc" * 30]
    assert doubts(given, filled) == ["a", "c", *[None] * 60]


@pytest.mark.parametrize("header", [True, False])
def test_the_loop_of_filling_correcting_and_fitting_again(model, tmp_path, header):
    """The columns have no usual names, so the added ones could be taken for them."""

    def fitted(path):
        settings = {"assignments": SMALL[1::2], "epochs": 1, "threads": 1, "progress": False}
        return Task.fit(model, path, task="classify", out=path.with_suffix(""), **settings)

    path = save(tmp_path / "a.csv", [["Satz", "Art"], *TABLE[1:]][not header :])
    out = fill(path, fitted(path))[0]
    assert gold(out) == gold(out, doubtful="keep") == dict(ROWS[:10])
    rows = load(out)
    rows[-1][1], rows[-5][3], rows[-6][3], rows[-7][1] = OTHER[rows[-1][1]], "OK", "ask Jo", ""
    own = dict([*ROWS[:10], rows[-1][:2], rows[-5][:2]])
    body = rows[header:]
    random.Random(0).shuffle(body)
    assert gold(save(out, [*rows[:header], *body])) == own
    again, result = fill(out, fitted(out))
    assert (result["examples"], result["given"], result["unlearned"]) == (58, 12, 0) and gold(again) == own
    by_text = {row[0]: row for row in load(again)}
    assert {len(row) for row in by_text.values()} == {5} and all(row[1] for row in by_text.values())
    assert [by_text[rows[n][0]][3] for n in (-1, -5, -6)] == ["ok", "OK", "ask Jo"]


def test_corrections_are_not_overwritten(tmp_path):
    out = fill(path := save(tmp_path / "a.csv", TABLE))[0]
    with pytest.raises(ElmoError, match="already exists"):
        fill(path)
    with pytest.raises(ElmoError, match="is also an input"):
        task().predict_file(path, path, fill=True, overwrite=True)
    rows = load(fill(path, overwrite=True)[0])
    rows[30][1] = OTHER[rows[30][1]]
    os.utime(save(out, rows), (0, 0))
    with pytest.raises(ElmoError, match=r"of yours .* \(first: line 31\)"):
        fill(path, overwrite=True)
    with pytest.raises(ElmoError, match="labels or notes of yours"):
        task().predict_file(save(tmp_path / "next.csv", TABLE[:20]), out, fill=True, overwrite=True)
    assert load(out) == rows and load(path) == TABLE


def test_a_new_row_or_a_note_is_not_overwritten(tmp_path):
    os.utime(path := save(tmp_path / "a.csv", TABLE), (0, 0))
    *rows, last = load(out := fill(path)[0])
    for ending in ([last, ["A new text", "first", "", "", ""]], [[*last[:3], "ask Jo", last[4]]]):
        save(out, [*rows, *ending])
        with pytest.raises(ElmoError, match="labels or notes of yours"):
            fill(path, overwrite=True)


@pytest.mark.parametrize("note", ["ok; Jo agrees", "doubt: first?; asked Jo", "doubt: first? or not?"])
def test_a_remark_beside_ones_own_label_is_kept(tmp_path, note):
    rows = load(out := fill(path := save(tmp_path / "a.csv", TABLE))[0])
    rows[3][3] = note
    assert load(fill(save(out, rows))[0])[3][3] == note
    with pytest.raises(ElmoError, match=r"notes of yours .* \(first: line 4\)"):
        fill(path, overwrite=True)


@pytest.mark.parametrize("header", [True, False])
def test_only_a_table_that_was_filled_is_overwritten(tmp_path, header):
    out = fill(path := save(tmp_path / "a.csv", TABLE[not header :]), label="2")[0]
    assert fill(path, overwrite=True, label="2")[1]["examples"] == 60
    for rows in ([["item", "cost"], ["rent", "900"]], TABLE):
        save(out, rows)
        with pytest.raises(ElmoError, match="not a table as --fill left it"):
            fill(path, overwrite=True, label="2")
        assert load(out) == rows


def test_a_note_that_only_begins_like_an_ok_accepts_nothing(tmp_path):
    rows = load(fill(save(tmp_path / "a.csv", TABLE))[0])
    notes = "Ok.", "✔\ufe0f", "ok; asked Jo", "checked - wrong", "yes wrong", "ok, but not sure", "ok?"
    for row, note in zip(rows[11:], notes, strict=False):
        row[3] = note
    assert list(gold(save(tmp_path / "b.csv", rows))) == [row[0] for row in rows[1:14]]


def test_a_copy_of_a_labelled_text_is_marked_if_it_gets_another_label(tmp_path):
    surest = max(task().predict([text for text, _ in ROWS[10:]]), key=lambda record: record["confidence"])
    for label, mark in ((surest["label"], ""), (OTHER[surest["label"]], "check")):
        rows = [*TABLE, [surest["text"], label], ["\u200b", label]]
        found = load(fill(save(tmp_path / f"{label}.csv", rows))[0])
        assert [row[3] for row in found if row[0] == surest["text"] and row[4]] == [mark]


def test_no_accident_makes_filled_labels_gold(tmp_path):
    out = fill(save(tmp_path / "a.csv", TABLE))[0]
    (names, *rows), edited = load(out), tmp_path / "edited.csv"
    for message, changed in {
        "belongs to another row": [[*own[:2], *other[2:]] for own, other in zip(sorted(rows), rows, strict=True)],
        "changed all at once": [[text, label.replace("first", "subject"), *rest] for text, label, *rest in rows],
        "has only labels that elmo filled in": rows[10:],
    }.items():
        with pytest.raises(ElmoError, match=message):
            gold(save(edited, [names, *changed]))
    with pytest.raises(ElmoError, match="predicted_by is gone"):
        gold(save(edited, [row[:4] for row in [names, *rows]]))
    assert len(gold(save(edited, [["text", "topic", "a", "b", "c"], *rows]), label="topic")) == 10
    task().predict_file(out, edited, overwrite=True)
    assert len(gold(edited, label="input_label")) == 10
    numbered = fill(save(edited, [["text"], *([text] for text, _ in ROWS)]), task("classify", "0", "1"))[0]
    frame = pandas.read_csv(numbered).astype({"label": float})
    frame.loc[0, "label"] = 1 - frame.label[0]
    frame.to_json(tmp_path / "edited.jsonl", orient="records", lines=True)
    assert list(gold(tmp_path / "edited.jsonl")) == [ROWS[0][0]]


def test_a_second_column_of_labels_has_marks_of_its_own(tmp_path):
    rows = [[*TABLE[0], "value"], *([*row, ""] for row in TABLE[1:])]
    rows[20][2], rows[21][2] = "4.5", "6"
    both = fill(fill(save(tmp_path / "a.csv", rows))[0], task("regress"))[0]
    assert load(both)[0] == [*rows[0], *ADDED, "elmo_check_2", "predicted_by_2"]
    assert gold(both) == dict(ROWS[:10]) and gold(both, "regress") == {rows[20][0]: 4.5, rows[21][0]: 6}
    assert load(fill(both, task("regress"))[0]) == load(both)


def test_numbers_have_the_users_decimals_and_mark(write, tmp_path):
    values = [record["value"] for record in task("regress").predict([text for text, _ in ROWS[2:9]])]
    rows = [["text", "value"], [ROWS[0][0], 4.25], [ROWS[1][0], 5], *([text, ""] for text, _ in ROWS[2:9])]
    column = openpyxl.load_workbook(fill(save_book(tmp_path / "a.xlsx", rows), task("regress"))[0]).active["B"]
    assert [cell.value for cell in column[3:]] == [round(value, 2) for value in values]
    out = fill(write("a.csv", "".join(f"{a};{str(b).replace('.', ',')}\n" for a, b in rows)), task("regress"))[0]
    assert list(pandas.read_csv(out, sep=";", decimal=",").value[2:]) == [round(value, 2) for value in values]
    assert len(gold(out, "regress")) == 2


def test_numbers_have_the_users_format_and_labels_do_not_take_their_highlight(tmp_path):
    for name, column, given, shown in (("regress", "value", 0.25, "0%"), ("classify", "label", "first", "@")):
        rows = [["text", column], [ROWS[0][0], given], *([text, ""] for text, _ in ROWS[1:9])]
        book = openpyxl.load_workbook(path := save_book(tmp_path / f"{name}.xlsx", rows))
        book.active["B2"].number_format, book.active["B2"].font = shown, openpyxl.styles.Font(bold=name == "classify")
        book.save(path)
        cells = openpyxl.load_workbook(fill(path, task(name))[0]).active["B"][2:]
        assert {(cell.number_format, cell.font.b) for cell in cells} == {(shown.replace("@", "General"), False)}


def test_several_labels_have_the_users_separator_and_may_be_corrected_to_none(tmp_path):
    texts = [f"{text} today" for text, _ in ROWS[:12]]
    rows = [["text", "labels"], [texts[0], "cat | dog"], *([text, ""] for text in texts[1:])]
    found = load(fill(save(tmp_path / "a.csv", rows), task("multilabel"))[0])
    assert [row[1] for row in found[2:]] == [" | ".join(r["labels"]) for r in task("multilabel").predict(texts[1:])]
    (row := next(row for row in found[2:] if row[1]))[1] = ""
    out = fill(save(tmp_path / "b.csv", found), task("multilabel"))[0]
    assert gold(out, "multilabel", doubtful="skip") == {texts[0]: ["cat", "dog"], row[0]: []}


def test_an_empty_cell_that_was_learned_as_having_no_label_stays_empty(tmp_path):
    by = Task.load(TASKS / "multilabel", threads=1)
    by.fitted.trained_on = frozenset(digest(Document(text)) for text in ("The cat", "The dog"))
    rows = [["text", "labels"], ["The cat", "cat"], ["The dog", ""], ["the cat!", ""], ["The bird", ""]]
    assert [bool(row[4]) for row in load(fill(save(tmp_path / "a.csv", rows), by)[0])[1:]] == [False, False, True, True]


def test_pairs_are_filled(tmp_path, caplog):
    rows = [
        ["text_a", "text_b", "label"],
        *([a, b, label if n < 4 else ""] for n, (a, b, label) in enumerate(paired(9))),
    ]
    found = load(fill(save(tmp_path / "a.csv", [*rows, ["The cat", "", ""]]), task("pair"))[0])
    assert [row[2] for row in found[5:]] == [*(r["label"] for r in task("pair").predict(r[:2] for r in rows[5:])), ""]
    assert "only one of their two texts" in caplog.text


@pytest.mark.parametrize(
    ("name", "file", "content", "out", "phrase"),
    [
        ("tag", "a.csv", "text\nThe cat\n", "b.csv", "Leave out --fill"),
        ("classify", "a.jsonl", '{"text": "The cat"}\n', "b.jsonl", "needs an .xlsx, .csv or .tsv"),
        ("classify", "a.csv", "text\nThe cat\n", "b.xlsx", "--out filled.csv"),
        ("classify", "a.csv.gz", gzip.compress(b"text\nThe cat\n", mtime=0), "b.gz", "compressed"),
        ("classify", "a.xls", b"\xd0\xcf\x11\xe0", "b.xlsx", "as .xlsx"),
        ("classify", "a.ods", b"PK\x03\x04", "b.ods", "as .xlsx"),
        ("classify", "a.csv", "text,first,second\nThe cat,1,0\nThe dog,,\n", "b.csv", "a 0 or a 1 for each label"),
        ("classify", "a.csv", "text,kind\nThe cat,first\nThe dog,\n", "b.csv", "--label"),
    ],
)
def test_what_cannot_be_given_back_is_refused(elmo, write, tmp_path, name, file, content, out, phrase):
    assert elmo("predict", TASKS / name, write(file, content), "--fill", "--out", tmp_path / out).refused(phrase)
    assert [path.name for path in tmp_path.iterdir()] == [file]
