"""LitServe, batching onto our own answerer and its ONNX graph."""

from typing import Any

import litserve

from benchmarks.peers.common import Questions, arguments


class Api(litserve.LitAPI):
    def __init__(self, store: str, batch: int, wait: float) -> None:
        super().__init__(max_batch_size=batch, batch_timeout=wait, api_path="/v1/answer")
        self._store = store

    def setup(self, device: str) -> None:
        self._questions = Questions(self._store)

    def predict(self, bodies: list[dict[str, str]]) -> list[dict[str, Any]]:
        return self._questions.answer(bodies)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--fronts", type=int, required=True, help="HTTP processes")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--wait-ms", type=float, required=True, help="how long a batch may fill")
    args = parser.parse_args()
    server = litserve.LitServer(
        Api(args.store, args.batch, args.wait_ms / 1000),
        accelerator="cpu",
        workers_per_device=args.workers,
        fast_queue=True,
    )
    server.run("127.0.0.1", args.port, args.fronts, "error", generate_client_file=False)


if __name__ == "__main__":
    main()
