#include "autodiff/chain_plan.hpp"

#include <cmath>

namespace depthscope::autodiff {

namespace {

// In FLOPs a byte of output. From here on, the other ops take little time beside the products.
constexpr double kWideProduct = 128;
// What reading, mixing and writing one more stream costs a stage beside its products, in FLOPs an
// element.
constexpr double kStreamWork = 300;

}  // namespace

ChainPlan plan_chain(const ChainShape& shape, int64_t element,
                     const std::function<StageCost(int64_t stage)>& cost,
                     const ChainBudget& budget) {
  ChainPlan plan;
  plan.first_kept = shape.stages;
  plan.stream = whole_lines(shape.rows.count() * shape.width * element);
  double flops = 0, saved = 0, spared = 0, product_flops = 0, product_bytes = 0, cheap_flops = 0;
  for (int64_t stage = 0; stage < shape.stages; ++stage) {
    const StageCost one = cost(stage);
    plan.largest.saved = std::max(plan.largest.saved, one.footprint.saved);
    plan.largest.scratch = std::max(plan.largest.scratch, one.footprint.scratch);
    flops += one.flops + one.overhead +
             kStreamWork * double((shape.copies - 1) * shape.rows.count() * shape.width);
    saved += double(one.footprint.saved);
    spared += double(one.footprint.spared);
    product_flops += one.products.flops;
    cheap_flops += one.products.cheap_flops;
    product_bytes += double(one.products.bytes);
  }
  // In double, since the bytes of a plan that is far too large need not fit an integer.
  const double bank =
      Bank<float>::bytes(shape.rows.count(), shape.bank_slots, shape.width, element);
  plan.bank = whole_lines(static_cast<int64_t>(std::min(bank, 0x1p61)));
  for (int i = 0; i < 2 * kMaxPublished; ++i) {
    plan.published[i + 1] =
        plan.published[i] +
        whole_lines(shape.rows.count() * shape.published_widths[i / 2] * element);
  }
  const auto bytes_at = [&](int64_t stride) {
    return stream_set_bytes(shape, stride, plan.stream) +
           double(plan.bank + plan.published.back() + plan.largest.saved + plan.largest.scratch);
  };
  const auto root = static_cast<int64_t>(std::ceil(std::sqrt(double(shape.stages))));
  if (bytes_at(1) > double(budget.bytes) && bytes_at(root) < bytes_at(1)) plan.stride = root;
  plan.bytes = static_cast<int64_t>(std::min(bytes_at(plan.stride), 0x1p62));
  // A stage saves a weight for each slot that it reads. With many slots, keeping those would make
  // the memory grow with the square of the depth.
  if (plan.stride > 1 || shape.bank_slots > shape.width) return plan;
  const bool products_suffice = cheap_flops > 0 && product_flops > 20 * cheap_flops;
  // What fusion spares must not tip a run into keeping, which takes several times the memory.
  const bool keeping_pays = flops >= budget.keep_above * (saved + spared) && !products_suffice;
  const bool all_fits = double(plan.bytes) + saved <= double(budget.bytes);
  plan.products_only = !(keeping_pays && all_fits) &&
                       product_flops > std::max(budget.keep_above, kWideProduct) * product_bytes;
  if (!keeping_pays && !plan.products_only) return plan;
  while (plan.first_kept > 0) {
    const StageCost one = cost(plan.first_kept - 1);
    const int64_t more = plan.products_only ? one.products.bytes : one.footprint.saved;
    if (more > budget.bytes - plan.bytes) break;
    --plan.first_kept;
    plan.kept += more;
    plan.bytes += more;
  }
  return plan;
}

}  // namespace depthscope::autodiff
