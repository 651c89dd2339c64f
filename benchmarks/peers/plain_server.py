"""FastAPI and eager PyTorch, a request at a time."""

import torch
import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from benchmarks.eager import eager_answerer
from benchmarks.peers.common import Questions, arguments


class Query(BaseModel):
    image_id: str
    question: str


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    app, questions = FastAPI(), Questions(args.store, eager_answerer())

    # On the event loop: requests take turns anyway, and a hop to a thread would only cost time.
    @app.post("/v1/answer")
    async def answer(query: Query) -> JSONResponse:
        return JSONResponse(questions.answer([query.model_dump()])[0])

    uvicorn.run(app, host="127.0.0.1", port=args.port, log_level="error")


if __name__ == "__main__":
    main()
