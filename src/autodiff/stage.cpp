#include "autodiff/stage.hpp"

#include <utility>

#include "autodiff/ops/keep.hpp"
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {

template <class T>
void Stage<T>::begin(int64_t index, const Ports& ports) {
  tape_.clear();
  index_ = index;
  ports_ = ports;
  loss_ = nullptr;
  kept_.clear();
}

template <class T>
void Stage<T>::become(int64_t index, const Ports& ports) {
  tape_.rewind();
  index_ = index;
  const auto move = [](Port& port, const Port& to) {
    if (port.tensor == nullptr) return;
    port.tensor->data = port.data = to.data;
    port.tensor->grad = port.grad = to.grad;
  };
  for (size_t port = 0; port < ports.in.size(); ++port) {
    move(ports_.in[port], ports.in[port]);
    move(ports_.out[port], ports.out[port]);
  }
}

template <class T>
int Stage<T>::checked(int port) const {
  if (port < 0 || port >= shape_.streams) {
    throw std::invalid_argument("the chain has no stream " + std::to_string(port));
  }
  return port;
}

template <class T>
Tensor<T> Stage<T>::receive(int port) {
  Port& in = ports_.in[port];
  if (in.tensor == nullptr) in.tensor = tape_.variable(in.data, in.grad, shape_.width_of(port));
  return in.tensor;
}

template <class T>
Tensor<T> Stage<T>::send(Tensor<T> x, int port) {
  expect("output", x, false, shape_.rows.count(), shape_.width_of(port));
  const NumberFormat format = shape_.formats.activations;
  if (x->lifetime == Lifetime::external || x == loss_ || x->format != format) x = sum<T>({1, x});
  x->format = format;
  Port& out = ports_.out[port];
  x->lifetime = Lifetime::external;
  x->external_grad = true;
  x->data = out.data;
  x->grad = out.grad;
  return out.tensor = x;
}

template <class T>
Tensor<T> Stage<T>::input(int stream) {
  if (index_ == 0) throw std::invalid_argument("the first stage has no input");
  return receive(checked(stream));
}

template <class T>
Tensor<T> Stage<T>::output(Tensor<T> x, int stream) {
  return send(x, checked(stream));
}

template <class T>
int Stage<T>::port_of_published(int slot) const {
  if (slot < 0 || slot >= kMaxPublished || shape_.published_widths[slot] == 0) {
    throw std::invalid_argument("the chain publishes no tensor " + std::to_string(slot));
  }
  return kMaxStreams + slot;
}

template <class T>
Tensor<T> Stage<T>::publish(Tensor<T> x, int slot) {
  return send(x, port_of_published(slot));
}

template <class T>
Tensor<T> Stage<T>::published(int slot) {
  return receive(port_of_published(slot));
}

template <class T>
void Stage<T>::keep(Tensor<T> x, int64_t slot) {
  expect("keep", x, false, shape_.rows.count(), shape_.width);
  if (slot < 0 || slot >= bank_.slots) {
    throw std::invalid_argument("the bank has no slot " + std::to_string(slot));
  }
  auto& op = tape_.template record<Keep<T>>({x}, 1);
  op.bank = &bank_;
  op.slot = slot;
  kept_.push_back(op.out);
}

template <class T>
void Stage<T>::loss(Tensor<T> x, double weight) {
  expect("loss", x, false, shape_.rows.count(), 1);
  if (loss_ != nullptr) {
    x = sum<T>({loss_weight_, loss_, std::exchange(weight, 1), x});
  } else if (x->lifetime == Lifetime::external) {
    x = sum<T>({1, x});  // a stream's gradient comes from the next stage, and must not be replaced
  }
  ++x->readers;
  loss_ = x;
  loss_weight_ = weight;
}

template class Stage<float>;
template class Stage<double>;

}  // namespace depthscope::autodiff
