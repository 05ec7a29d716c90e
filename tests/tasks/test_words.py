from tinyct.tasks import evaluate_words

VECTORS = "man 1 0 0\nking 1 1 0\nwoman 0 0 1\nqueen 0.5 1 1\napple -1 -1 0\n"


def test_analogies_ignore_case(tmp_path):
    path = tmp_path / "vectors.txt"
    for nearest in "Queen", "KING":  # one is a right answer, and the other is set aside
        path.write_text(VECTORS + f"{nearest} -0.3 0.7 1\n")
        assert evaluate_words(path, [("man", "king", "woman", "queen")])["accuracy"] == 100
        assert evaluate_words(path, [("man", "king", "woman", "apple")])["accuracy"] == 0


def test_pairs_of_words_may_repeat_their_second_words(tmp_path):
    (tmp_path / "vectors.txt").write_text("".join(f"w{n} 1 {n}\n" for n in range(30)))
    (tmp_path / "pairs.tsv").write_text("".join(f"w{n}\tw{n % 2}\t{30.5 - n}\n" for n in range(2, 30)))
    assert evaluate_words(tmp_path / "vectors.txt", tmp_path / "pairs.tsv")["coverage"] == 100
