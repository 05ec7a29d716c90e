"""Skip-gram, the first contrastive model of text: tell a word's neighbour from words drawn at random."""

from collections import Counter

from common import picture, read_texts, start, train
from tinyct import tasks

options = start(__doc__)
texts = read_texts(options)
untrained, model = (train(options, "skipgram", texts, n, dimensions=64, min_count=2).model for n in (0, 600))

counts = Counter(word for text in texts for word in model.tokenizer.tokens(model.tokenizer.encode(text)))
words = [word for word, _ in counts.most_common() if word.isalpha()][:160]
words = words[len(words) // 2 :]  # the commonest say little
for when, vectors in ("Untrained", untrained), ("Trained", model):
    print(when)
    for word in words[:8]:
        print(f"  {word:<12}", *(near for near, _ in tasks.nearest_words(vectors, [word], top=6)))

with picture(options, "words", (8, 7)) as axes:
    points = tasks.tsne(model.encode(words), perplexity=5)
    axes.scatter(*points.T, s=4)
    for word, point in zip(words, points):
        axes.annotate(word, point)
    axes.axis("off")
