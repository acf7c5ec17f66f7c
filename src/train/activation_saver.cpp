#include "train/activation_saver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace depthscope::train {
namespace {

// What HDF5 adds to a file, to an array, and as a share of the values for their checksums.
constexpr double kFileBytes = 4096, kArrayBytes = 512, kChecksumShare = 0.005;

int64_t output_values(const RunOptions& options, const model::StageMap& stages) {
  return options.record.save_activations ? stages.shape().rows.count() * stages.shape().width : 0;
}

}  // namespace

template <class T>
ActivationSaver<T>::ActivationSaver(const RunOptions& options, const model::StageMap& stages,
                                    std::filesystem::path folder)
    : options_(options),
      stages_(stages),
      folder_(std::move(folder)),
      output_(output_values(options, stages)),
      gradient_(output_.size() * stages.observed_streams()) {}

template <class T>
int64_t ActivationSaver<T>::bytes(const RunOptions& options, const model::StageMap& stages) {
  return output_values(options, stages) * (sizeof(T) + stages.observed_streams() * sizeof(double));
}

template <class T>
double ActivationSaver<T>::disk_bytes(const RunOptions& options, const model::StageMap& stages) {
  const RecordOptions& record = options.record;
  if (!record.save_activations) return 0;
  const int64_t layers = record.activation_layers.empty()
                             ? stages.layers()
                             : std::ssize(record.activation_layers.up_to(stages.layers() - 1));
  const int64_t steps = record.activation_steps.empty()
                            ? History::recorded_count(options)
                            : std::ssize(record.activation_steps.up_to(options.training.steps));
  const double per_layer = double(bytes(options, stages)) * (1 + kChecksumShare) + 2 * kArrayBytes;
  return double(steps) * (kFileBytes + double(layers) * per_layer);
}

template <class T>
bool ActivationSaver<T>::is_due(const History& history) const {
  if (!options_.record.save_activations || folder_.empty()) return false;
  const options::IndexSet& steps = options_.record.activation_steps;
  return steps.empty() ? history.due()
                       : steps.contains(history.steps_done(), options_.training.steps);
}

template <class T>
void ActivationSaver<T>::begin_pass(model::Pass<T>& pass) {
  file_.reset();
  std::filesystem::create_directories(folder_);
  file_ = std::make_unique<store::Writer>(folder_ / fmt::format("step-{}.h5", pass.step));
  file_->attribute("step", pass.step);
}

template <class T>
std::vector<int> ActivationSaver<T>::chosen_sublayers(const model::StageInfo& info) const {
  const options::IndexSet& layers = options_.record.activation_layers;
  std::vector<int> chosen;
  for (int sublayer = 0; sublayer < info.sublayers; ++sublayer) {
    if (layers.empty() || layers.contains(info.first_layer + sublayer, stages_.layers() - 1))
      chosen.push_back(sublayer);
  }
  return chosen;
}

template <class T>
void ActivationSaver<T>::forward_done(const Visit<T>& at) {
  const model::Taps<T>& taps = at.taps;
  const std::vector<int> sublayers = chosen_sublayers(taps.info);
  if (sublayers.empty()) return;
  at.worker.barrier();  // for the rows that other workers compute
  if (at.worker.index != 0) return;
  const auto [batch, seq] = stages_.shape().rows;
  const int64_t width = stages_.shape().width;
  for (const int sublayer : sublayers) {
    std::ranges::fill(output_, T(0));
    for (int64_t row = 0; row < batch * seq; ++row) {
      if (!stages_.shape().rows.is_padding(row, taps.lengths))
        std::copy_n(taps.sublayers[sublayer].output->row(row), width, &output_[row * width]);
    }
    const std::string layer = std::to_string(taps.info.first_layer + sublayer);
    file_->array<T>("output/" + layer, {batch, seq, width}, output_);
    if (taps.lengths != nullptr)
      file_->array<int32_t>("length/" + layer, {batch}, {taps.lengths, size_t(batch)});
  }
}

// The chain has had a barrier since the derivatives ran. Several streams lie side by side.
template <class T>
void ActivationSaver<T>::backward_done(const Visit<T>& at) {
  const model::Taps<T>& taps = at.taps;
  if (at.worker.index != 0) return;
  const auto [batch, seq] = stages_.shape().rows;
  const int64_t columns = stages_.observed_streams() * stages_.shape().width;
  for (const int sublayer : chosen_sublayers(taps.info)) {
    std::ranges::fill(gradient_, 0);
    int64_t first_column = 0;
    for (int s = 0; s < stages_.shape().streams; ++s) {
      if (!stages_.scheme().observes(s)) continue;
      const autodiff::Tensor<T> x = taps.sublayers[sublayer].streams[s];
      for (int64_t row = 0; row < batch * seq && x->has_grad; ++row) {
        if (stages_.shape().rows.is_padding(row, taps.lengths)) continue;
        std::transform(x->grad_row(row), x->grad_row(row) + x->cols,
                       &gradient_[row * columns + first_column],
                       [&](T stored) { return std::ldexp(double(stored), x->exponent); });
      }
      first_column += x->cols;
    }
    file_->array<double>(fmt::format("gradient/{}", taps.info.first_layer + sublayer),
                         {batch, seq, columns}, gradient_);
  }
}

template <class T>
void ActivationSaver<T>::finish_step() {
  if (file_) file_->commit();
  file_.reset();
}

template class ActivationSaver<float>;
template class ActivationSaver<double>;

}  // namespace depthscope::train
