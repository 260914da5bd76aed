"""An ordinary ClientApp, which knows nothing of robustgd. Its node's config may give it a fault."""

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

TRUE_WEIGHTS = np.linspace(-1, 1, 20)

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    random = np.random.default_rng(int(context.node_config["seed"]))
    x = random.normal(size=(500, TRUE_WEIGHTS.size))
    y = x @ TRUE_WEIGHTS + random.normal(scale=0.1, size=len(x))

    [weights] = message.content.array_records["arrays"].to_numpy_ndarrays()
    for _ in range(10):
        residual = x @ weights - y
        weights -= 0.2 * x.T @ residual / len(x)

    match context.node_config.get("fault"):
        case "nan":
            weights[3] = np.nan
        case "shape":
            weights = weights.reshape(4, 5)
        case "poison":
            weights *= -100

    metrics = MetricRecord({"train_loss": float(np.mean(residual**2) / 2), "num-examples": len(x)})
    return Message(RecordDict({"arrays": ArrayRecord([weights]), "metrics": metrics}), reply_to=message)
