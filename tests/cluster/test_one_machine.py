"""`signqa serve --split`, on a private Ray and a local store."""

from concurrent.futures import ThreadPoolExecutor

from signqa import Pipeline
from tests.serving.harness import QUESTION, Server, as_served, in_base64, is_running


def test_the_split_placement_answers_alike_stays_on_loopback_and_stops(sign, tmp_path):
    with Server(tmp_path, "--split") as server, Pipeline(tmp_path / "reference") as pipeline:
        answer = pipeline.ask(sign, QUESTION)
        assert server.ask(image=in_base64(sign.read_bytes())).json() == as_served(
            answer, cached=False
        )
        reply = server.ask(image_id=answer.image_id)
        assert reply.json() == as_served(answer) and "answer;" in reply.headers["server-timing"]
        running = [sample.labels["deployment"] for sample in server.samples("signqa_replicas")]
        assert sorted(running) == ["detect", "encode", "ingress"]
        assert server.metric("signqa_batch_size_sum", deployment="encode", stage="answer") == 2
        # So many at once that they share calls.
        questions = [QUESTION, "Quán tên gì?", "Địa chỉ ở đâu?"] * 16
        with ThreadPoolExecutor(len(questions)) as pool:
            replies = pool.map(lambda x: server.ask(x, image_id=answer.image_id).json(), questions)
        assert list(replies) == [as_served(pipeline.ask(sign, x)) for x in questions]
        assert {x.removeprefix("::ffff:") for _, x, _ in server.listeners()} == {"127.0.0.1"}
        processes = server.processes()
    assert server.process.returncode == 0 and not any(map(is_running, processes))
