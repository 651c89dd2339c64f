import json

import pytest

from signqa.errors import BadQuestionFile, SignqaError
from signqa.tables.gold import read_gold
from training.labelled import LabelledPhoto, LabelledQuestion, load_labelled

ROWS = [("1.jpg", "Bán gì?", "phở"), ("2.jpg", "Mấy giờ?", ""), ("1.jpg", "Số mấy?", "25")]
EXPECTED = {
    "1.jpg": [("Bán gì?", ("phở",)), ("Số mấy?", ("25",))],
    "2.jpg": [("Mấy giờ?", ())],
}
IMAGES = [{"id": 1, "filename": "1.jpg"}, {"id": 2, "filename": "2.jpg"}]
ANNOTATIONS = [
    {"id": number, "image_id": int(image[0]), "question": question, "answer": answer}
    for number, (image, question, answer) in enumerate(ROWS)
]
FORMS = {
    "ours.jsonl": '{"image": "1.jpg", "qa": [{"question": "Bán gì?", "answers": ["phở"]},'
    ' {"question": "Số mấy?", "answers": ["25"]}]}\n'
    '{"image": "2.jpg", "qa": [{"question": "Mấy giờ?", "answers": []}]}',
    "flat.jsonl": '{"image": "1.jpg", "question": "Bán gì?", "answers": "phở"}\n'
    '{"image": "2.jpg", "question": "Mấy giờ?", "answer": null}\n'
    '{"image": "1.jpg", "question": "Số mấy?", "answer": 25}',
    "vitextvqa.json": json.dumps(
        {
            "images": IMAGES,
            "annotations": [
                {key: a[key] for key in ("id", "image_id", "question")} | {"answers": [a["answer"]]}
                for a in ANNOTATIONS
            ],
        }
    ),
    "evjvqa.json": json.dumps({"images": IMAGES, "annotations": ANNOTATIONS}),
    "openvivqa.json": json.dumps(
        {"images": {"1": "1.jpg", "2": "2.jpg"}, "annotations": dict(enumerate(ANNOTATIONS))}
    ),
    "vivqa.csv": ",question,answer,img_id,type\n"
    + "".join(f"0,{question},{answer},{image},\n" for image, question, answer in ROWS),
    "excel.csv": "\ufeffImage;Question;Answer\r\n1.jpg;Bán gì?;phở\r\n;;\r\n2.jpg;Mấy giờ?\r\n"
    "1.jpg;Số mấy?;25\r\n",
}


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", FORMS)
def test_every_layout_gives_the_same_gold_and_training_labels(write, tmp_path, name):
    path = write(name, FORMS[name])
    gold = {p.image: [(q.question, q.answers) for q in p.questions] for p in read_gold(path)}
    assert gold == EXPECTED
    labelled = [
        LabelledPhoto(
            image=write(image, ""), qa=[LabelledQuestion(question=q, answers=a) for q, a in own]
        )
        for image, own in EXPECTED.items()
    ]
    assert load_labelled(path, tmp_path) == labelled


@pytest.mark.parametrize(
    "text",
    ["image,question,answer,Answer\na,b,3,ba", 'image,question,answers\na,b,"[""3"", ""ba""]"'],
)
def test_a_table_may_accept_several_answers(write, text):
    assert read_gold(write("g.csv", text))[0].questions[0].answers == ("3", "ba")


def test_published_spacing_inside_a_number_is_also_accepted_closed(write):
    annotations = [ANNOTATIONS[0] | {"answer": "12 / 3 , q . 1"}]
    (photo,) = read_gold(
        write("g.json", json.dumps({"images": IMAGES, "annotations": annotations}))
    )
    assert photo.questions[0].answers == ("12 / 3 , q . 1", "12/3 , q . 1")


def test_a_question_has_its_photos_columns_unless_it_overrides_them(write):
    qa = [{"question": "?", "answers": [], **own} for own in ({}, {"Region": 2, "type": "Phone"})]
    (photo,) = read_gold(write("g.jsonl", json.dumps({"image": "a", "Region": "Huế", "qa": qa})))
    assert [(q.columns["region"], q.type) for q in photo.questions] == [("Huế", ""), ("2", "phone")]


def test_training_keeps_transcripts_and_finds_numbered_photos(write, tmp_path):
    path = write("g.jsonl", '{"image": "42", "lines": ["PHỞ", "PHỞ"]}\n' * 2)
    with pytest.raises(SignqaError, match="line 1: no such photo"):
        load_labelled(path, tmp_path)
    image = write("COCO_000042.jpg", "")
    assert load_labelled(path, tmp_path) == [LabelledPhoto(image=image, lines=["PHỞ", "PHỞ"])]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.jsonl", "", "holds no questions"),
        ("g.jsonl", '{"image": "a", "question": "?"}', 'line 1: expected "answers" or "answer"'),
        ("g.csv", "image,question\na,?", 'line 2: expected "answers" or "answer"'),
        ("g.jsonl", '{"image": "a", "question": "?", "answer": 25.000}', "must be a string"),
        ("g.jsonl", '{"image": "a", "question": "?", "answers": [true]}', "must be a string"),
        ("g.csv", "image,question,answers\na,?,['x']", "as JSON"),
        ("g.jsonl", '{"image": "a", "lines": "PHỞ"}', '"lines" must be a list'),
    ],
)
def test_errors_name_the_file_and_the_cause(write, name, text, message):
    with pytest.raises(BadQuestionFile, match=f"{name}.*{message}"):
        read_gold(write(name, text))
