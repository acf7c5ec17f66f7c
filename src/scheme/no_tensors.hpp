// Stands in for the model where a rule is only checked. It computes nothing.
#pragma once

#include "scheme/stream_ops.hpp"

namespace depthscope::scheme {

class NoTensors : public StreamOps {
 public:
  Stream sum(const Sum& /*terms*/) override { return 0; }
  Stream norm(int /*site*/, const Sum& /*terms*/) override { return 0; }
  Stream branch(Stream /*x*/) override { return 0; }
  Stream learned(int /*index*/, Shape /*stored*/) override { return 0; }
  Stream multiply(Stream /*x*/, Stream /*y*/) override { return 0; }
  Stream map(Function /*function*/, Stream /*x*/, double /*c*/) override { return 0; }
  bool choose(bool condition) override { return condition; }
  Stream expand(Stream /*x*/, Shape /*from*/, Shape /*to*/) override { return 0; }
  Stream sum_to(Stream /*x*/, Shape /*from*/, Shape /*to*/) override { return 0; }
  Stream transpose(Stream /*x*/, Shape /*shape*/) override { return 0; }
  Stream rms(const Sum& /*terms*/, Shape /*shape*/) override { return 0; }
  Stream softmax(Stream /*x*/, Shape /*shape*/) override { return 0; }
  Stream sinkhorn(Stream /*logits*/, int64_t /*n*/, int64_t /*rounds*/, double /*eps*/) override {
    return 0;
  }
  Stream project(Stream /*x*/, int /*index*/, Shape /*stored*/) override { return 0; }
  Stream mix(Stream /*weights*/, const Vectors& /*vectors*/) override { return 0; }
  Stream dots(Stream /*queries*/, const Vectors& /*vectors*/) override { return 0; }
  Stream inverse_rms(const Vectors& /*vectors*/) override { return 0; }
  void keep(Stream /*x*/, int64_t /*row*/) override {}
  void note_mixing(Stream /*matrix*/) override {}
  void note_depth_weights(Stream /*weights*/) override {}
};

}  // namespace depthscope::scheme
