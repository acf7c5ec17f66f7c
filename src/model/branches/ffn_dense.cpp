// One feed-forward network for all tokens.
#include "model/branch.hpp"
#include "model/feed_forward.hpp"

namespace depthscope::model {
namespace {

constexpr Size kFfn = kSize<&Widths::ffn>;
constexpr FeedForward kDense{{"up", kStream, kFfn, scheme::Matrix::up, Bias::ffn},
                             {"gate", kStream, kFfn, scheme::Matrix::gate, Bias::ffn},
                             {"down", kFfn, kStream, scheme::Matrix::down, Bias::ffn}};

}  // namespace

Branch ffn_dense() {
  return Branch([](auto& layers, auto x) { return feed_forward(layers, kDense, x); });
}

}  // namespace depthscope::model
