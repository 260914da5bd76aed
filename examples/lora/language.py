"""The model and the text. As a command, it writes the first adapter or scores a trained one.

The text is the language reference that Python ships for `help()`.
"""

import argparse
from pydoc_data.topics import topics

import peft
import torch
import transformers

BASE = "distilbert/distilgpt2"
SITES, TOKENS = 5, 32

transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


def base_model() -> transformers.PreTrainedModel:
    return transformers.AutoModelForCausalLM.from_pretrained(BASE)


def with_adapter() -> peft.PeftModel | peft.PeftMixedModel:
    return peft.get_peft_model(base_model(), peft.LoraConfig(task_type="CAUSAL_LM", lora_alpha=32, fan_in_fan_out=True))


def rows_of(text: str) -> torch.Tensor:
    tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(BASE)(text)["input_ids"])
    return tokens.unfold(0, TOKENS, TOKENS)


def share(part: int) -> torch.Tensor:
    """Return a site's own chapters, as rows of tokens. The part after the last site's is held out of all of them."""
    # Some topics repeat others, so each paragraph is taken once.
    paragraphs = list(dict.fromkeys(" ".join(p.split()) for text in topics.values() for p in text.split("\n\n")))
    if part == SITES:
        return rows_of("\n".join(paragraphs[::10]))
    del paragraphs[::10]
    size = len(paragraphs) // SITES
    return rows_of("\n".join(paragraphs[part * size :][:size]))


@torch.no_grad()
def perplexity(model: torch.nn.Module, rows: torch.Tensor) -> float:
    return float(model.eval()(rows, labels=rows).loss.exp())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["init", "score"])
    parser.add_argument("folder", help="an adapter's folder")
    args = parser.parse_args()

    if args.action == "init":
        torch.manual_seed(0)
        with_adapter().save_pretrained(args.folder)
        return
    rows, model = share(SITES)[1::20], base_model()  # other rows than the evaluator chose the best round by
    before = perplexity(model, rows)
    after = perplexity(peft.PeftModel.from_pretrained(model, args.folder), rows)
    print(f"test perplexity: {before:.1f} before, {after:.1f} after")


if __name__ == "__main__":
    main()
