#include "autodiff/chain.hpp"

#include <stdexcept>

namespace depthscope::autodiff {

template <class T>
Chain<T>::Chain(const ChainShape& shape, const ChainPlan& plan, int max_threads)
    : shape_(shape),
      plan_(plan),
      arena_(plan.bytes),
      saved_(arena_.data() + plan.largest.scratch),
      published_(saved_ + plan.largest.saved),
      streams_(shape, plan, published_ + plan.published.back()),
      kept_(arena_.data() + plan.bytes - plan.kept),
      bank_(Bank<T>::in(kept_ - plan.bank, shape.rows.count(), shape.bank_slots, shape.width)),
      loss_(shape.rows),
      range_(shape.rows, shape.streams) {
  if (shape.streams > kMaxStreams) throw std::invalid_argument("too many streams for a chain");
  for (int i = 0; i < max_threads; ++i) stages_.push_back(std::make_unique<Stage<T>>(shape, bank_));
}

// Sets 0 and 1 take turns: for gradients, and for streams that no backward pass will need.
template <class T>
int64_t Chain<T>::passing_set(int64_t stage) const {
  return stage % 2;
}

template <class T>
int64_t Chain<T>::input_set(int64_t stage) const {
  const int64_t within = stage % plan_.stride;
  return within == 0 ? 2 + stage / plan_.stride : 1 + kept_inputs(shape_, plan_.stride) + within;
}

template <class T>
auto Chain<T>::sets_of(int64_t stage, bool for_backward) const -> Sets {
  return for_backward ? Sets{input_set(stage), input_set(stage + 1)}
                      : Sets{passing_set(stage), passing_set(stage + 1)};
}

template <class T>
Stage<T>& Chain<T>::record(const Worker<T>& worker, StageVisitor<T>& visitor, int64_t index,
                           Sets sets) {
  typename Stage<T>::Ports ports;
  for (int s = 0; s < shape_.streams; ++s) {
    ports.in[s] = {streams_.values(sets.in, s, Side::in), streams_.gradient(passing_set(index), s)};
    ports.out[s] = {streams_.values(sets.out, s, Side::out),
                    streams_.gradient(passing_set(index + 1), s)};
  }
  for (int slot = 0; slot < kMaxPublished; ++slot) {
    ports.in[kMaxStreams + slot] = ports.out[kMaxStreams + slot] = {
        reinterpret_cast<T*>(published_ + plan_.published[2 * slot]),
        reinterpret_cast<T*>(published_ + plan_.published[2 * slot + 1])};
  }
  Stage<T>& stage = *stages_[worker.index];
  if (stage.builder_ == &visitor && stage.tape().can_rewind() && visitor.rebind(stage, index)) {
    stage.become(index, ports);
    return stage;
  }
  stage.begin(index, ports);
  stage.builder_ = &visitor;
  visitor.build(worker, stage);
  stage.tape().share_parameters(worker);
  return stage;
}

template <class T>
Footprint Chain<T>::place(Stage<T>& stage, std::optional<int64_t> kept_offset) {
  const Footprint used =
      stage.tape().place(kept_offset ? kept_ + *kept_offset : saved_, arena_.data());
  if (used.scratch > plan_.largest.scratch ||
      used.saved > (kept_offset ? plan_.kept - *kept_offset : plan_.largest.saved)) {
    throw std::logic_error("stage " + std::to_string(stage.index()) + " is larger than planned");
  }
  return used;
}

template <class T>
int64_t Chain<T>::keep_products(Stage<T>& stage, int64_t kept_offset) {
  const int64_t bytes = stage.tape().keep_products(kept_ + kept_offset).bytes;
  if (kept_offset + bytes > plan_.kept) {
    throw std::logic_error("stage " + std::to_string(stage.index()) + " is larger than planned");
  }
  return bytes;
}

// Guesses that the next stage is laid out like this one, whose kept values take `kept_bytes`.
template <class T>
void Chain<T>::look_ahead(const Worker<T>& worker, StageVisitor<T>& visitor, const Stage<T>& stage,
                          Direction direction, int64_t kept_bytes) {
  const bool forward = direction == Direction::forward;
  worker.lookahead.clear();
  visitor.look_ahead(worker, stage, direction);
  const int64_t next = forward ? stage.index() + 2 : stage.index() - 1;
  for (int s = 0; s < shape_.streams && next > 0 && next < shape_.stages; ++s) {
    streams_.prefetch(worker, input_set(next), s);
  }
  if (kept_bytes == 0) return;
  for (Tensor<T> x : stage.tape().values()) {
    if (x->lifetime != Lifetime::saved) continue;
    const Range mine = worker.share(x->size());
    const int64_t shift = forward ? kept_bytes : -kept_bytes;
    x->encoded != nullptr
        ? worker.lookahead.add(x->encoded + mine.begin, mine.size() * sizeof(uint16_t), shift)
        : worker.lookahead.add(x->data + mine.begin, mine.size() * sizeof(T), shift);
  }
}

template <class T>
void Chain<T>::prepare(const Worker<T>& worker, StageVisitor<T>& visitor, Stage<T>& stage) {
  for (Tensor<T> p : stage.tape().parameters()) {
    if (p->lifetime == Lifetime::external) continue;
    visitor.fill_parameters(worker, stage);
    worker.barrier();
    return;
  }
}

template <class T>
void Chain<T>::load_streams(const Worker<T>& worker, const Stage<T>& stage, int64_t set,
                            Side side) const {
  const auto& ports = side == Side::in ? stage.ports_.in : stage.ports_.out;
  for (int s = 0; s < shape_.streams; ++s) {
    if (ports[s].tensor != nullptr) streams_.load(worker, set, s, side);
  }
}

template <class T>
void Chain<T>::compute(const Worker<T>& worker, StageVisitor<T>& visitor, Stage<T>& stage,
                       Sets sets, bool for_backward) {
  prepare(worker, visitor, stage);
  load_streams(worker, stage, sets.in, Side::in);
  stage.tape().forward(worker, for_backward);
  for (int s = 0; s < shape_.streams; ++s) {
    if (stage.ports_.out[s].tensor != nullptr) streams_.store(worker, sets.out, s);
  }
}

template <class T>
const Stage<T>& Chain<T>::inspect(const Worker<T>& worker, StageVisitor<T>& visitor,
                                  int64_t index) {
  Stage<T>& stage = record(worker, visitor, index, sets_of(index, false));
  place(stage, std::nullopt);
  return stage;
}

template <class T>
bool Chain<T>::forward_stage(const Worker<T>& worker, StageVisitor<T>& visitor, int64_t index,
                             bool for_backward, Walk& walk) {
  const bool keeps_any = for_backward && index >= plan_.first_kept;
  const bool keep = keeps_any && !plan_.products_only;
  const Sets sets = sets_of(index, for_backward);
  Stage<T>& stage = record(worker, visitor, index, sets);
  const Footprint used = place(stage, keep ? std::optional(walk.kept_bytes) : std::nullopt);
  if (keeps_any) walk.kept_bytes += keep ? used.saved : keep_products(stage, walk.kept_bytes);
  look_ahead(worker, visitor, stage, Direction::forward, keep ? used.saved : 0);
  compute(worker, visitor, stage, sets, keep || (for_backward && index + 1 == shape_.stages));
  if (keeps_any) stage.tape().encode_saved(worker);
  visitor.forward_done(worker, stage);
  const bool has_loss = LossSum<T>::has_loss(stage);
  if (has_loss) loss_.add_own_chunks(worker, stage);
  if (worker.barrier()) return false;
  visitor.forward_shared(worker, stage);
  if (!has_loss) return true;
  walk.loss = walk.loss.value_or(0) + loss_.total(stage);
  // No worker may overwrite the sums with a later stage's while another still reads them.
  if (index + 1 < shape_.stages) worker.barrier();
  return true;
}

template <class T>
std::optional<double> Chain<T>::forward(const Worker<T>& worker, StageVisitor<T>& visitor,
                                        bool for_backward) {
  Walk walk;
  for (int64_t index = 0; index < shape_.stages; ++index) {
    if (!forward_stage(worker, visitor, index, for_backward, walk)) return std::nullopt;
  }
  if (!walk.loss) throw std::invalid_argument("no stage has a loss");
  if (worker.index == 0) kept_end_ = walk.kept_bytes;
  worker.barrier();
  return walk.loss;
}

template <class T>
std::optional<double> Chain<T>::forward_without(const Worker<T>& worker, StageVisitor<T>& visitor,
                                                int64_t skipped) {
  if (skipped < 1 || skipped + 1 >= shape_.stages) {
    throw std::invalid_argument("only a stage between two others can be skipped");
  }
  return forward_again(worker, visitor, skipped, true);
}

template <class T>
std::optional<double> Chain<T>::forward_from(const Worker<T>& worker, StageVisitor<T>& visitor,
                                             int64_t changed) {
  if (changed < 0 || changed >= shape_.stages) {
    throw std::invalid_argument("the chain has no stage " + std::to_string(changed));
  }
  return forward_again(worker, visitor, changed, false);
}

template <class T>
std::optional<double> Chain<T>::forward_again(const Worker<T>& worker, StageVisitor<T>& visitor,
                                              int64_t changed, bool skips) {
  const int64_t first = changed / plan_.stride * plan_.stride;
  int64_t set = input_set(first);
  for (int64_t index = first;; ++index) {
    if (skips && index == changed) continue;
    const Sets sets{set, set == 0 ? 1 : 0};
    Stage<T>& stage = record(worker, visitor, index, sets);
    set = sets.out;
    place(stage, std::nullopt);
    compute(worker, visitor, stage, sets, false);
    const bool is_last = index + 1 == shape_.stages;
    if (is_last && !LossSum<T>::has_loss(stage)) {
      throw std::invalid_argument("the last stage has no loss");
    }
    if (is_last) loss_.add_own_chunks(worker, stage);
    if (worker.barrier()) return std::nullopt;
    if (!is_last) continue;
    const double loss = loss_.total(stage);
    worker.barrier();
    return loss;
  }
}

template <class T>
void Chain<T>::clear_bank_gradients(const Worker<T>& worker) const {
  const int64_t first = bank_.index(worker.rows.begin, 0), count = worker.rows.size() * bank_.slots;
  std::fill_n(bank_.gradients + first * bank_.width, count * bank_.width, T(0));
  std::fill_n(bank_.square_gradients + first, count, 0.0);
}

template <class T>
void Chain<T>::differentiate(const Worker<T>& worker, Stage<T>& stage, Walk& walk) {
  auto& gradients = walk.gradients;
  const auto resume = [](Tensor<T> x, const Carried& carried) {
    if (x == nullptr) return;
    x->has_grad = carried.present;
    x->exponent = carried.exponent;
  };
  auto& [in, out] = stage.ports_;
  for (size_t port = 0; port < out.size(); ++port) resume(out[port].tensor, gradients[port]);
  for (int port = kMaxStreams; port < kMaxPorts; ++port) resume(in[port].tensor, gradients[port]);
  if (stage.index() + 1 == shape_.stages) clear_bank_gradients(worker);
  for (Tensor<T> slot : stage.kept_) resume(slot, {true, -walk.loss_scale_exponent});
  LossSum<T>::seed_gradient(worker, stage, walk.loss_scale_exponent);
  stage.tape().backward(worker);

  const auto flowing = [&](int port) {
    return stage.ports_.in[port].tensor != nullptr && stage.ports_.in[port].tensor->has_grad;
  };
  const bool rescales = !is_16_bit(shape_.formats.products) && shape_.bank_slots == 0;
  for (int port = 0; port < shape_.streams; ++port) {
    if (rescales && flowing(port)) range_.measure_own_chunks(worker, port, in[port].tensor);
  }
  worker.barrier();
  for (int port = 0; port < shape_.streams; ++port) {
    if (rescales && flowing(port)) range_.rescale_own_rows(worker, port, in[port].tensor);
    gradients[port] = flowing(port) ? Carried{true, in[port].tensor->exponent} : Carried{};
  }
  for (int port = kMaxStreams; port < kMaxPorts; ++port) {
    if (flowing(port)) gradients[port] = {true, in[port].tensor->exponent};
  }
  if (walk.differentiates_parameters) stage.tape().backward_parameters(worker);
}

template <class T>
bool Chain<T>::backward_stage(const Worker<T>& worker, StageVisitor<T>& visitor, int64_t index,
                              bool stoppable, Walk& walk) {
  // Entering a stretch from above, other than the last: its inputs have to be made again.
  const bool entering = (index + 1) % plan_.stride == 0 && index + 1 < shape_.stages;
  for (int64_t again = index + 1 - plan_.stride; entering && again < index; ++again) {
    Stage<T>& stage = record(worker, visitor, again, sets_of(again, true));
    place(stage, std::nullopt);
    compute(worker, visitor, stage, sets_of(again, true), false);
    if (worker.barrier() && stoppable) return false;
  }
  const bool kept_any = index >= plan_.first_kept, was_kept = kept_any && !plan_.products_only;
  const Sets sets = sets_of(index, true);
  Stage<T>& stage = record(worker, visitor, index, sets);
  const Footprint used = place(stage, std::nullopt);
  if (was_kept) place(stage, walk.kept_bytes -= used.saved);
  if (kept_any && !was_kept)
    keep_products(stage, walk.kept_bytes -= stage.tape().keep_products(nullptr).bytes);
  look_ahead(worker, visitor, stage, Direction::backward, was_kept ? used.saved : 0);
  prepare(worker, visitor, stage);
  // The forward pass has just left the last stage's values in place.
  if (index + 1 < shape_.stages) {
    load_streams(worker, stage, sets.in, Side::in);
    load_streams(worker, stage, sets.out, Side::out);
    if (kept_any) stage.tape().decode_saved(worker);
    if (!was_kept) stage.tape().recompute(worker);
  }
  differentiate(worker, stage, walk);
  visitor.backward_done(worker, stage);
  if (worker.barrier() && stoppable) return false;
  visitor.backward_shared(worker, stage);
  return true;
}

template <class T>
bool Chain<T>::backward(const Worker<T>& worker, StageVisitor<T>& visitor, bool stoppable,
                        int loss_scale_exponent) {
  Walk walk{.kept_bytes = kept_end_, .loss_scale_exponent = loss_scale_exponent};
  for (int64_t index = shape_.stages - 1; index >= 0; --index) {
    if (!backward_stage(worker, visitor, index, stoppable, walk)) return false;
  }
  worker.barrier();
  return true;
}

template class Chain<float>;
template class Chain<double>;

}  // namespace depthscope::autodiff
