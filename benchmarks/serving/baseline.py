"""The usual glue: a gRPC thread pool around the `recommend` of implicit's ALS.

Run as: baseline.py STORE FACTORS.npz
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import nearkin
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_proto.v1 import recommender_pb2_grpc as stubs


def fitted(graph: nearkin.Graph, factors: int, path: Path) -> AlternatingLeastSquares:
    """Kept in a file. One epoch will do, as a request costs the same after more."""
    with threadpool_limits(1, "blas"):
        if not path.exists():
            model = AlternatingLeastSquares(factors, iterations=1, random_state=0)
            model.fit(sparse.csr_matrix(graph.matrix, copy=True), show_progress=False)
            model.save(str(path))
        return AlternatingLeastSquares.load(str(path))


class Baseline(stubs.RecommenderServicer):
    def __init__(self, store: str, path: str) -> None:
        graph = nearkin.load(store).trained.graph
        self.rows, self.items = {user: n for n, user in enumerate(graph.users)}, list(graph.items)
        self.seen = sparse.csr_matrix(graph.matrix, copy=True)
        threadpool_limits(1, "blas")  # as implicit advises
        self.model = AlternatingLeastSquares.load(path)
        self.model.num_threads = 1

    def Recommend(self, request, context):  # noqa: N802
        row = self.rows[request.user]
        rows, scores = self.model.recommend(row, self.seen[row], N=request.k)
        pairs = zip(rows.tolist(), scores.tolist(), strict=True)
        return pb.RecommendResponse(
            items=[pb.ScoredItem(id=self.items[row], score=score) for row, score in pairs]
        )


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(4))
    stubs.add_RecommenderServicer_to_server(Baseline(*sys.argv[1:]), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"Serving gRPC on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
