#include "train/named_tensors.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "base/error.hpp"

namespace depthscope::train {
namespace {

// The columns of state/tensors. An offset is −1 if there is no such state.
enum IndexColumn { kRows, kCols, kUpdates, kWeights, kState };
constexpr int64_t kIndexColumns = kState + optim::kMostStateTensors;

// Where the elements of a flat array from `first` on are to go.
template <class T>
struct Destination {
  int64_t first;
  std::span<T> values;

  int64_t end() const { return first + std::ssize(values); }
};

template <class T>
void scatter(const store::Reader& file, const std::string& array, std::vector<Destination<T>> all) {
  if (all.empty()) return;
  std::ranges::sort(all, {}, &Destination<T>::first);
  const int64_t size = file.shape(array).at(0);
  if (all.front().first < 0 || all.back().first > size - std::ssize(all.back().values)) {
    throw InputError(
        fmt::format("'{}' is damaged: its index points outside '{}'", file.path().string(), array));
  }
  auto next = all.begin();
  file.read_pieces<T>(array, [&](int64_t first, std::span<const T> piece) {
    const int64_t end = first + std::ssize(piece);
    while (next != all.end() && next->end() <= first) ++next;
    for (auto to = next; to != all.end() && to->first < end; ++to) {
      const int64_t begin = std::max(first, to->first);
      std::copy_n(piece.begin() + (begin - first), std::min(end, to->end()) - begin,
                  to->values.begin() + (begin - to->first));
    }
  });
}

}  // namespace

int64_t tensor_index_bytes(const model::ParameterTable& table) {
  constexpr int64_t kBytesEach = 400;  // several copies of a name, and a row of the index
  return kBytesEach * table.tensors();
}

template <class T>
void save_tensors(store::Writer& file, const model::ParameterTable& table,
                  const model::ParameterStore<T>& store, const ParameterGroups<T>& groups,
                  int64_t updates) {
  const std::span<const T> weights = store.all_values(), moments = store.all_state();
  std::vector<int64_t> index;
  index.reserve(table.tensors() * kIndexColumns);
  table.for_homes([&](const model::Home& home) {
    const model::Parameter& p = *home.parameter;
    index.insert(index.end(),
                 {p.rows, p.cols, groups.moves(p) ? updates - groups.missed_updates(home) : 0,
                  store.values(home) - weights.data()});
    for (int i = 0; i < optim::kMostStateTensors; ++i) {
      const bool is_held = i < groups.optimizer(p).state_tensors();
      index.push_back(is_held ? store.state(home)[i] - moments.data() : -1);
    }
  });
  file.attribute("state_optimizer", groups.option());
  file.strings("state/names", table.names());
  file.array<int64_t>("state/tensors", {table.tensors(), kIndexColumns}, index);
  file.array<T>("state/weights", {std::ssize(weights)}, weights);
  if (!moments.empty()) file.array<T>("state/moments", {std::ssize(moments)}, moments);
}

template <class T>
void load_tensors(const store::Reader& file, const model::ParameterTable& table,
                  const model::ParameterStore<T>& store, ParameterGroups<T>& groups,
                  int64_t updates) {
  // Formats 1 and 2 have no index. Their arrays are in the order of model::Packing.
  if (!file.has("state/names")) {
    file.read_into<T>("state/weights", store.all_values());
    if (!store.all_state().empty()) file.read_into<T>("state/moments", store.all_state());
    return;
  }
  std::unordered_map<std::string, int64_t> rows;
  for (std::string& name : file.read_strings("state/names")) rows.emplace(name, rows.size());
  std::vector<int64_t> index(rows.size() * kIndexColumns);
  file.read_into<int64_t>("state/tensors", index);

  std::vector<Destination<T>> weights, moments;
  table.for_homes([&](const model::Home& home) {
    const model::Parameter& p = *home.parameter;
    const auto found = rows.find(table.name(home).text());
    if (found == rows.end()) return groups.set_missed_updates(home, updates);
    const int64_t* const stored = &index[found->second * kIndexColumns];
    if (stored[kRows] != p.rows || stored[kCols] != p.cols) {
      throw InputError(
          fmt::format("'{}' has {} in another shape", file.path().string(), found->first));
    }
    weights.push_back({stored[kWeights], {store.values(home), size_t(p.size())}});
    const bool goes_on =
        stored[kUpdates] > 0 &&
        optimizer_of(file.text("state_optimizer"), p).name == optimizer_of(groups.option(), p).name;
    groups.set_missed_updates(home, goes_on ? updates - stored[kUpdates] : updates);
    for (int i = 0; goes_on && i < groups.optimizer(p).state_tensors(); ++i) {
      if (stored[kState + i] < 0) continue;
      moments.push_back({stored[kState + i], {store.state(home)[i], size_t(p.size())}});
    }
  });
  scatter(file, "state/weights", std::move(weights));
  scatter(file, "state/moments", std::move(moments));
}

template void save_tensors(store::Writer&, const model::ParameterTable&,
                           const model::ParameterStore<float>&, const ParameterGroups<float>&,
                           int64_t);
template void save_tensors(store::Writer&, const model::ParameterTable&,
                           const model::ParameterStore<double>&, const ParameterGroups<double>&,
                           int64_t);
template void load_tensors(const store::Reader&, const model::ParameterTable&,
                           const model::ParameterStore<float>&, ParameterGroups<float>&, int64_t);
template void load_tensors(const store::Reader&, const model::ParameterTable&,
                           const model::ParameterStore<double>&, ParameterGroups<double>&, int64_t);

}  // namespace depthscope::train
