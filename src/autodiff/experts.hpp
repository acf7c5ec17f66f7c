// The ops of a mixture of experts. Each of a token's `top_k` choices has a *slot*. The slots are
// sorted by expert, and then by token, so their order depends on neither threads nor memory. A
// tensor [rows, top_k × n] then holds n values for each slot, and one expert's lie together. No
// token is dropped, and the tape's shapes do not depend on the choices.
#pragma once

#include "autodiff/ops.hpp"

namespace depthscope::autodiff {

struct RouterOptions {
  int64_t top_k = 1;
  bool renormalises = false;         // a token's weights add up to 1
  const int32_t* lengths = nullptr;  // padding is routed too, but is no part of any load
};

// What the router chose. The arrays are ready once its op has run.
template <class T>
struct Routing {
  RouterOptions options;
  Tensor<T> scores = nullptr;   // [rows, experts]
  Tensor<T> weights = nullptr;  // [rows, top_k]
  Tensor<T> table = nullptr;    // holds the arrays below

  int64_t experts() const { return scores->cols; }
  int64_t slots() const { return weights->size(); }
  int32_t* chosen() const { return reinterpret_cast<int32_t*>(table->data); }  // [rows, top_k]
  int32_t* slot_of() const { return chosen() + slots(); }                      // [rows, top_k]
  int32_t* loads() const { return slot_of() + slots(); }       // [experts]: how many tokens
  int32_t* first_slot() const { return loads() + experts(); }  // [experts + 1]
};

// Chooses the experts with the largest score + bias, and of equal ones the first. Their weights are
// their scores. The parameter `bias` [1, experts] has no true gradient. In its place it gets
// experts × load − the sum of the loads, which is positive where an expert has too many tokens.
template <class T>
Routing<T> route(Tensor<T> scores, Optional<T> bias, const RouterOptions& options);

// Copies each token to its slots.
template <class T>
Tensor<T> dispatch(Tensor<T> x, const Routing<T>& routing);

// linear() of each slot with its expert's part of `weight` [experts × in, out] and of `bias`
// [experts, out].
template <class T>
Tensor<T> linear_by_expert(Tensor<T> slots, Tensor<T> weight, Optional<T> bias,
                           const Routing<T>& routing);

// For each token, the sum of its slots times their weights, in the order of its choices.
template <class T>
Tensor<T> combine(Tensor<T> slots, const Routing<T>& routing);

// The losses are [rows, 1], and 0 for padding.
// experts × Σ fᵢpᵢ, where fᵢ is expert i's share of the loads, and p the token's scores over their
// sum. Its mean is 1 under an even load.
template <class T>
Tensor<T> balance_loss(const Routing<T>& routing);
// log(Σ exp(logits))²
template <class T>
Tensor<T> squared_log_sum(Tensor<T> logits, const int32_t* lengths);

}  // namespace depthscope::autodiff
