"""How to read each statistic, for the captions of the report."""

MEANINGS = {
    "lr_to_critical": (
        "Above 1, an update raises the loss of the very batch that it was computed from."
    ),
    "stream_variance": (
        "The more the residual stream grows, the less a later block can change it."
    ),
    "stream_grad_norm": (
        "The gradient flows from the last sublayer to the first, and blocks that it does not "
        "reach cannot learn. The diagnosis compares the gradients of the blocks' parameters, so "
        "its ratio differs somewhat from this one."
    ),
    "token_similarity": (
        "At 1 all tokens of a sequence have the same vector (rank collapse), and the output "
        "layer cannot tell them apart."
    ),
    "angular_distance": (
        "This is the angle between a sublayer's input and output. At 0.5 they are orthogonal, and "
        "near 0 the sublayer does next to nothing."
    ),
    "model_update": (
        "This is the RMS change of what enters the output layer, on a fixed batch. A value near 1 "
        "after a few steps means that those updates have replaced the whole output."
    ),
    "norm_input_norm": (
        "A normalisation divides the gradient by the size of its input, so growth here shrinks "
        "the gradient."
    ),
    "attention_max_logit": (
        "Logits in the thousands make attention one-hot, which often comes before divergence."
    ),
    "interpolated_lr": (
        "Each seed's best learning rate is interpolated between those tried. It is left out if it "
        "lies at an end of them, or if the run did not train."
    ),
    "loss_scale": "A dynamic loss scale is halved whenever an overflow skips an update.",
    "rounding_error": "It is measured against a float32 pass on the same weights and batch.",
    "grad_rounding_error": "It is measured against a float32 pass on the same weights and batch.",
    "residual_unchanged": (
        "This is the share of the residual stream's elements that adding the branch leaves "
        "unchanged, because the branch is smaller than their rounding step."
    ),
    "weights_unchanged": "These weights' last update was smaller than their rounding step.",
    "composite_gain": (
        "This bounds how much the product of the mixing matrices so far can amplify the streams. "
        "A plain residual connection has 1."
    ),
    "composite_grad_gain": (
        "This bounds how much the product of the mixing matrices so far can amplify the gradient. "
        "A plain residual connection has 1."
    ),
    "router_collapse": (
        "At 0 the experts get equally many tokens, and at 1 all tokens go to the same experts."
    ),
    "expert_dead_share": (
        "A dead expert has had no token in the steps in which an even load would have given it 500."
    ),
    "stream_cosine": "Near 1 the streams are copies of each other, and act as one.",
    "depth_entropy": (
        "At 0 a sublayer reads one earlier output, and at log n it reads n of them equally."
    ),
}
