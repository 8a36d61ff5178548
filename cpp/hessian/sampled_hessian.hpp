#pragma once

#include "data/gram.hpp"
#include "hessian/row_sampling.hpp"
#include "hessian/schur_complement.hpp"
#include "linalg/cholesky.hpp"

namespace fastsgd {

// The densest structure whose factorization costs at most about `max_passes` passes over the rows.
HessianStructure choose_hessian_structure(const GlmEvaluator& model, double max_passes);

// Chosen features and the intercept share a dense block, built from a sample of rows. The other features have
// a diagonal, and if possible a SchurComplement. Softmax has one block across all its classes, or one each.
class SampledHessian final : public HessianFactorization {
 public:
  SampledHessian(GlmEvaluator& model, HessianStructure structure);
  // Only for assemble(): one matrix over these features and the intercept, ordered by output.
  SampledHessian(GlmEvaluator& model, std::vector<Index> features);
  // Null unless the rows allow a SchurComplement that costs at most about ten passes.
  static std::unique_ptr<SampledHessian> make_with_schur_complement(GlmEvaluator& model);

  HessianStructure structure() const override { return structure_; }
  HessianCosts get_costs() const override {
    return {block_size(), estimate_row_cycles(), estimate_factorization_cycles()};
  }
  void rebuild(const Evaluation& evaluation, const HessianOptions& options) override;
  bool update_ridge(const Array& change) override;
  bool increase_precision() override;
  Vector solve(const Vector& gradient) override;
  bool has_null_space() const override;
  bool has_null_space_component(const Vector& gradient) const override;
  double estimate_smallest_eigenvalue() const override;
  double estimate_gap_overestimation() const override;
  void add_damping(const Vector& v, Vector& out) const override {
    model_.layout().add_scaled(damping_, v, out);
  }
  double get_variance_factor() const override { return variance_factor_; }

  // The two steps that give the matrix itself. Rows may be excluded between them.
  void draw_samples(const Evaluation& evaluation, const HessianOptions& options);
  ColMajorMatrix assemble();
  // Applies to later rebuilds. The default is the lowest precision that resolves the matrix.
  void set_precision(Precision precision);
  // The part of a point that lies where the matrix is singular.
  Vector project_onto_null_space(const Vector& x) const;
  bool is_singular() const override { return is_singular_; }
  const std::vector<Term>& terms() const { return terms_; }
  const std::vector<HessianSample>& samples() const { return samples_; }

  // Excludes rows from the sample, and from the factor if there is one, during its lifetime. The factor is
  // restored on its next use, since a rebuild or the end of the fit usually comes first.
  class RowExclusion {
   public:
    explicit RowExclusion(SampledHessian& hessian) : hessian_(hessian) { hessian.restore_rows(); }
    RowExclusion(const RowExclusion&) = delete;
    ~RowExclusion() { hessian_.needs_restoration_ = true; }
    void add(const SampleIndices& indices) { hessian_.exclude_rows(indices); }

   private:
    SampledHessian& hessian_;
  };

 private:
  SampledHessian(GlmEvaluator& model, HessianStructure structure, std::vector<Index> columns);
  bool has_schur_complement() const { return structure_.has_schur_complement; }
  Index block_size() const { return columns_->size(); }
  double estimate_row_cycles() const;
  double estimate_factorization_cycles() const;
  void exclude_rows(const SampleIndices& indices);
  void restore_rows();
  void add_gram(const HessianSample& sample, const Term& term, double sign);
  void build_diagonal(const Evaluation& evaluation, const CurvatureFilter& filter);
  void add_cholesky_factor(ColMajorMatrix cholesky_factor, const Term& term);
  void add_ridge();
  void apply_schur_complements();
  void build_blocks();
  void build_resolved_blocks();
  void factor_blocks();
  void invert_diagonal();
  bool is_resolved() const;
  bool has_singular_block() const;
  void negate_weights(const SampleIndices& indices);
  void update_rows(const SampleIndices& indices, double sign);
  // Calls visit(row of the block, its index in the parameter vector, its feature).
  template <class Visit>
  void for_each_index(Index block, Visit&& visit) const;
  Vector gather_block(const Vector& v, Index block) const;
  Index block_outputs() const { return structure_.spans_classes ? model_.layout().output_count : 1; }

  GlmEvaluator& model_;
  HessianStructure structure_;
  std::unique_ptr<const GramColumns> columns_;  // the Gram matrices point to it
  Precision precision_;
  double factor_ridge_ = Cholesky::kMinRidge;
  HessianOptions options_;
  double round_off_ = 0;  // of a squared gradient, once the diagonal is scaled to 1
  bool is_singular_ = false;
  std::vector<Term> terms_;
  std::vector<HessianSample> samples_;
  SampleIndices excluded_;
  bool needs_restoration_ = false;  // of the rows in excluded_
  bool is_factored_ = false;
  std::vector<std::unique_ptr<Gram>> grams_;
  std::vector<Cholesky> blocks_;
  std::vector<SchurComplement> schur_complements_;  // one for each block, or none
  Vector diagonal_;                                 // of the loss alone
  Array damping_;
  Vector inverse_diagonal_;  // empty where the blocks cover every column
  double mean_curvature_ = 1;
  double variance_factor_ = 0;
};

}  // namespace fastsgd
