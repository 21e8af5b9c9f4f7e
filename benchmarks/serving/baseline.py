"""The usual glue: a gRPC thread pool around implicit's `recommend`.

It serves the vectors of a nearkin model, so that both servers rank as many items in as many
dimensions. Run as: baseline.py STORE MODEL
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import nearkin
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_proto.v1 import recommender_pb2_grpc as stubs


class Baseline(stubs.RecommenderServicer):
    def __init__(self, store: str, name: str) -> None:
        servable = nearkin.load(store, name).servable
        self.rows = {user: row for row, user in enumerate(servable.graph.users)}
        self.items = list(servable.graph.items)
        self.seen = sparse.csr_matrix(servable.graph.matrix, copy=True)
        self.model = AlternatingLeastSquares(servable.score.match.keys.shape[1], num_threads=1)
        self.model.user_factors = np.array(servable.score.match.queries)
        self.model.item_factors = np.array(servable.score.match.keys)

    def Recommend(self, request, context):  # noqa: N802
        row = self.rows[request.user]
        rows, scores = self.model.recommend(row, self.seen[row], N=request.k)
        pairs = zip(rows.tolist(), scores.tolist(), strict=True)
        return pb.RecommendResponse(
            items=[pb.ScoredItem(id=self.items[row], score=score) for row, score in pairs]
        )


if __name__ == "__main__":
    threadpool_limits(1, "blas")  # as implicit advises
    server = grpc.server(ThreadPoolExecutor(4))
    stubs.add_RecommenderServicer_to_server(Baseline(*sys.argv[1:]), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"Serving gRPC on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
