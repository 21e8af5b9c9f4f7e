"""gensim's skip-gram alone, on walks made beforehand. Prints the CPU-seconds of its training.

python benchmarks/nodes/gensim_peer.py EDGES OUTPUT THREADS
"""

import sys
import time

import numpy as np
from gensim.models import Word2Vec
from scipy import sparse


def uniform_walks(edges_path: str, walks: int = 10, length: int = 80) -> list[list[str]]:
    ids, ends = np.unique(np.loadtxt(edges_path, str, skiprows=1), return_inverse=True)
    links = sparse.csr_array((np.ones(ends.size), (ends.ravel(), ends[:, ::-1].ravel())))
    rng, degrees = np.random.default_rng(0), np.diff(links.indptr)
    steps = [np.concatenate([rng.permutation(len(ids)) for _ in range(walks)])]
    while len(steps) < length:
        steps.append(links.indices[links.indptr[steps[-1]] + rng.integers(degrees[steps[-1]])])
    return ids.astype(object)[np.column_stack(steps)].tolist()


if __name__ == "__main__":
    edges, output, threads = sys.argv[1:]
    corpus = uniform_walks(edges)
    model = Word2Vec(vector_size=128, window=10, sg=1, min_count=1, workers=int(threads))
    model.build_vocab(corpus)
    start = time.process_time()
    model.train(corpus, total_examples=len(corpus), epochs=1)
    print(time.process_time() - start)
    model.wv.save_word2vec_format(output)
