// How to write a statistic. A file definitions/NAME.cpp holds an accumulator and a function
// `Definition NAME()`, and the build finds it. The smallest is of this form:
//
//   struct Largest {
//     double largest = 0;
//     template <class T>
//     void add(const Tokens<T>& tokens) { ... }  // once for each piece
//     double value() const { return largest; }   // or a std::array, for several statistics
//   };
//   Definition largest() {
//     return define<Largest, Reads::batch>(Axes::step_layer, Tier::all, {{"largest", "..."}});
//   }
//
// A fresh accumulator is made for each value. The pieces and their order depend on shapes alone, so
// the result has the same bits with any number of threads. An accumulator may also have
//   merge(const Largest& later)    which takes in later pieces, and which some Reads require;
//   Largest(const Sizes&)          to allocate, with static int64_t bytes(const Sizes&) for `plan`.
#pragma once

#include <array>
#include <stdexcept>
#include <utility>

#include "stats/statistic.hpp"

namespace depthscope::stats {

constexpr bool is_merged(Reads reads) {
  return reads == Reads::sequences || reads == Reads::tokens || reads == Reads::output ||
         reads == Reads::validation_output || reads == Reads::stream_gradient ||
         reads == Reads::stream_beside_float32 || reads == Reads::gradient_beside_float32 ||
         reads == Reads::weights;
}

// These come anew with each micro-batch.
constexpr bool is_of_activations(Reads reads) {
  return (is_merged(reads) && reads != Reads::weights) || reads == Reads::batch ||
         reads == Reads::attention_heads || reads == Reads::skipped_block;
}

// The larger of the two, or NaN if either is. std::max would lose a NaN.
inline double larger(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

template <class Accumulator, class T>
class AccumulatorsOf final : public Accumulators<T> {
 public:
  static constexpr bool kMerges = requires(Accumulator a) { a.merge(a); };
  static constexpr bool kAllocates = requires(Sizes sizes) { Accumulator::bytes(sizes); };

  AccumulatorsOf(const Sizes& sizes, int64_t slots) : fresh_{fresh(sizes)}, slots_(slots, fresh_) {}

  static std::unique_ptr<Accumulators<T>> create(const Sizes& sizes, int64_t slots) {
    return std::make_unique<AccumulatorsOf>(sizes, slots);
  }
  static int64_t bytes_per_slot([[maybe_unused]] const Sizes& sizes) {
    constexpr int64_t kHeapOverhead = 32;
    if constexpr (kAllocates) return sizeof(Slot) + Accumulator::bytes(sizes) + kHeapOverhead;
    return sizeof(Slot);
  }

  // Assigning to a container of the same size does not allocate.
  void reset(int64_t slot) override { slots_[slot] = fresh_; }

  void add(int64_t slot, const Piece<T>& piece) override {
    if (add_any(slots_[slot].accumulator, piece)) return;
    throw std::logic_error("a statistic's add() does not take what its definition reads");
  }

  void merge([[maybe_unused]] int64_t slot, [[maybe_unused]] int64_t from) override {
    if constexpr (kMerges) slots_[slot].accumulator.merge(slots_[from].accumulator);
  }

  void finish(int64_t slot, std::span<double> values) override {
    const auto result = slots_[slot].accumulator.value();
    if constexpr (std::is_arithmetic_v<decltype(result)>) {
      values[0] = result;
    } else {
      std::copy(result.begin(), result.end(), values.begin());
    }
  }

 private:
  // Each has a cache line of its own, since neighbours belong to different threads.
  struct alignas(64) Slot {
    Accumulator accumulator;
  };

  static Accumulator fresh([[maybe_unused]] const Sizes& sizes) {
    if constexpr (kAllocates) {
      return Accumulator(sizes);
    } else {
      return {};
    }
  }

  // Unlike std::visit, this makes no code for the many kinds that the accumulator does not take.
  template <class... Kinds>
  static bool add_any(Accumulator& accumulator, const std::variant<Kinds...>& piece) {
    return (add_if<Kinds>(accumulator, piece) || ...);
  }
  template <class Kind>
  static bool add_if([[maybe_unused]] Accumulator& accumulator,
                     [[maybe_unused]] const Piece<T>& piece) {
    if constexpr (requires(const Kind& kind) { accumulator.add(kind); }) {
      if (const Kind* const found = std::get_if<Kind>(&piece)) {
        accumulator.add(*found);
        return true;
      }
    }
    return false;
  }

  Slot fresh_;
  std::vector<Slot> slots_;
};

template <class Accumulator, Reads kReads>
Definition define(Axes axes, Tier tier, std::vector<Statistic> statistics) {
  using Single = AccumulatorsOf<Accumulator, float>;
  using Double = AccumulatorsOf<Accumulator, double>;
  static_assert(!is_merged(kReads) || Single::kMerges, "what this statistic reads needs merge()");
  static_assert(sizeof(std::declval<Accumulator>().value()) <=
                Definition::kMostStatistics * sizeof(double));
  return {kReads,
          axes,
          tier,
          std::move(statistics),
          {Single::create, Double::create},
          Single::bytes_per_slot};
}

}  // namespace depthscope::stats
