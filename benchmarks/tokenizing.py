"""The time to tokenise a corpus with a lexicon as the tokenizer, beside that of the Tokenizers library."""

import time
from itertools import chain
from pathlib import Path

import typer

import memling
from memling.corpus.lines import iter_blocks
from memling.corpus.reading import read_corpus
from memling.pretrain.tokenizers.encoding import encode_lines
from memling.pretrain.tokenizers.lexicon import build_lexicon_tokenizers, compute_piece_scores


def main(corpus: Path, size: int = 40_000) -> None:
    lines = read_corpus(corpus).lines
    scores = compute_piece_scores(memling.learn_lexicon(corpus).activations, size, multiword=True)
    (tokenizer,) = build_lexicon_tokenizers([scores], multiword=True)
    encode_lines(tokenizer, lines[:1])

    start = time.process_time()
    ids, _ = encode_lines(tokenizer, lines)
    memling_seconds = time.process_time() - start

    library_seconds, offset = 0.0, 0
    for block in iter_blocks(lines):
        texts = block.to_pylist()
        start = time.process_time()
        encoded = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
        library_seconds += time.process_time() - start
        expected = list(chain.from_iterable(encoded))
        assert ids[offset : offset + len(expected)].tolist() == expected
        offset += len(expected)
    print(f"{len(ids):,} tokens from {tokenizer.get_vocab_size():,} pieces, the same in both.")
    print(
        f"memling {memling_seconds:.2f} s of CPU, Tokenizers {library_seconds:.2f} s: "
        f"{library_seconds / memling_seconds:.1f} times as fast."
    )


if __name__ == "__main__":
    typer.run(main)
