"""Image lists as spreadsheets and scripts save them."""

import time
from pathlib import Path

import pytest

from tests.data.layouts import write
from tests.data.read_back import labels_of, notes, problems, read
from tests.helpers import save_image
from tta.data.formats.pairing import ImageFinder
from tta.utils.errors import InputError

LABELS = {"3": "cat", "2": "cat", "1": "dög", "0": "dög"}  # The stems look like row numbers.


@pytest.fixture
def root(tmp_path):
    for stem in LABELS:
        save_image(tmp_path / f"{stem}.jpg")
    return tmp_path


def listed(root, head, row, **options):
    lines = [head] if head else []
    for number, (stem, name) in enumerate(LABELS.items()):
        fields = {"stem": stem, "file": f"{stem}.jpg", "name": name, "number": number}
        lines.append(row.format(**fields, cat=int(name == "cat"), dog=int(name != "cat")))
    return read("image_list", root, write(root / "list.txt", "\r\n".join(lines)), **options)


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("Batch 3,by Ana\n\nfile,label", "{file},{name}"),
        ("sep=;\nfile;label", "{file};{name}"),
        ("# From the second camera\nfile label", "{file} {name}"),
        ("file,note,label", '{file},"seen, twice",{name}'),
        ("label\tfile", "{name}\t{file}"),
        ("", "{name},{file}"),
        ("", "{name} {file}"),
        (",file,species", "{number},{file},{name}"),
        (",id,label", "{number},{stem},{name}"),
        ("", "{stem},{name}"),
        ("", "{number},{file},{name},checked"),
        ("", "{file} {name} {number}"),
        ("", "C:\\Data\\{file},{name}"),
        ("file,class_id,class_name", "{file},{dog},{name}"),
        ("file,cat,dög,seen by", "{file},{cat},{dog},Ana"),
        ("file,animal,Remarks", '{file},{name}\u00a0,"two\nlines {number}"'),
        ("filename, cat, dög, Unlabeled", "{file}, {cat}, {dog}, 0"),
        ("annotator,choice,id,image,lead_time", "1,{name},{number},/upload/1/0123abcd-{file},3.2"),
        ("url,label", "https://host.invalid/x/{file}?size=1,['{name}']"),
    ],
)
def test_each_layout_gives_the_same_labels(root, head, row):
    assert labels_of(listed(root, head, row)) == LABELS


def test_a_no_break_space_makes_no_second_class(root):
    write(root / "list.csv", "0.jpg,hot dog\n1.jpg,hot\u00a0dog")
    assert read("image_list", root).classes == ("hot dog",)


def test_ids_that_pandas_wrote_as_floats(root):
    assert labels_of(listed(root, "file,label", "{file},{dog}.0", classes=["cat", "dög"])) == LABELS


def test_unclear_columns_are_named_with_an_option(root):
    layout = "file,weather,animal,before", "{file},w{number},{name},{number}.jpg"
    with pytest.raises(InputError, match=r"weather, animal, before.*dataset\.label_column"):
        listed(root, *layout)
    for column in ("Animal", "3"):
        benchmark = listed(root, *layout, label_column=column)
        assert labels_of(benchmark) == LABELS and "ignored: weather, before" in notes(benchmark)
    assert labels_of(listed(root, *layout, label_column="3", image_column="before"))["0"] == "cat"
    with pytest.raises(InputError, match="the columns are file, weather"):
        listed(root, *layout, label_column="kind")


@pytest.mark.parametrize(
    "text",
    [
        "file,cat,dog\n0.jpg,1,1\n1.jpg,0,1",
        "0.jpg,cat|dog\n1.jpg,cat\n2.jpg,dog",
        'image,choice\n0.jpg,"{""choices"": [""cat"", ""dog""]}"\n1.jpg,cat',
    ],
)
def test_a_row_with_several_classes_is_refused(root, text):
    write(root / "list.csv", text)
    assert "gives 0.jpg several classes: cat, dog" in problems(read("image_list", root))


def test_what_a_list_leaves_out_is_counted(root):
    write(root / "list.csv", "file,label\n0.jpg,cat\n0.jpg,cat\n1.jpg,")
    benchmark = read("image_list", root)
    assert labels_of(benchmark) == {"0": "cat"}
    assert benchmark.notes == [
        "Images that the labels do not list, and are left out: 2 (2.jpg, 3.jpg).",
        "Repeated rows, which count once: 1 (0.jpg).",
        "Images without a label, which are left out: 1 (1.jpg).",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0.jpg,dög".encode("utf-16"), "Save it as UTF-8"),
        ("0.jpg,dög".encode("cp1252"), "Save it as UTF-8"),
        (b"filename,class,xmin,ymin,xmax,ymax\n0.jpg,cat,1,1,5,5", "lists boxes"),
        (b"file,label", "names no image"),
    ],
)
def test_what_is_no_list_of_classes_is_refused(root, content, cause):
    (root / "list.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read("image_list", root)


def test_repeated_file_names_are_found_without_comparing_all_of_them():
    names = [f"day{day}/{number}.jpg" for day in range(2000) for number in range(10)]
    finder, start = ImageFinder(Path("missing"), names), time.process_time()
    for name in names[::10]:
        assert finder.find("C:\\Data\\" + name.replace("/", "\\"), "") == (name, None)
    assert time.process_time() - start < 2
