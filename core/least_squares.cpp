#include "core/least_squares.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

namespace scalecast {
namespace {

using Eigen::MatrixXd, Eigen::VectorXd;

Vector as_list(const VectorXd& column) { return {column.begin(), column.end()}; }
VectorXd as_column(const Vector& list) { return VectorXd::Map(list.data(), std::ssize(list)); }

}  // namespace

Fitted least_squares(const std::function<Vector(const Vector&)>& residuals, Vector start, const FitOptions& options) {
  const auto errors_at = [&](const VectorXd& point) { return as_column(residuals(as_list(point))); };
  const Eigen::Index size = std::ssize(start);
  VectorXd best = as_column(start), errors = errors_at(best);
  MatrixXd normal = MatrixXd::Zero(size, size);
  double damping = 1e-4;
  for (int iteration = 0; iteration < options.iterations && size > 0; ++iteration) {
    MatrixXd jacobian(errors.size(), size);
    for (Eigen::Index i = 0; i < size; ++i) {
      jacobian.col(i) = (errors_at(best + options.probe * VectorXd::Unit(size, i)) - errors) / options.probe;
    }
    normal = jacobian.transpose().lazyProduct(jacobian);  // Eigen's blocked products gain nothing at these sizes.
    const VectorXd descent = -jacobian.transpose().lazyProduct(errors);
    const double before = errors.squaredNorm();
    for (int attempt = 0; attempt < 5; ++attempt) {
      MatrixXd damped = normal;
      damped.diagonal().array() += damping * normal.diagonal().array() + 1e-12;
      const VectorXd step = damped.ldlt().solve(descent);
      const double longest = std::max(options.longest_step, step.lpNorm<Eigen::Infinity>());
      const VectorXd tried = best + step * (options.longest_step / longest / (1 << attempt));
      const VectorXd tried_errors = errors_at(tried);
      if (tried_errors.squaredNorm() < before) {
        best = tried;
        errors = tried_errors;
        damping /= 5;
        break;
      }
      damping *= 8;
    }
    if (before - errors.squaredNorm() <= options.tolerance * before) break;
  }
  Fitted fitted{as_list(best), as_list(errors)};
  for (const auto& column : normal.colwise()) fitted.normal.push_back(as_list(column));
  return fitted;
}

Vector solve_symmetric(const Matrix& symmetric, const Vector& right) {
  MatrixXd matrix(right.size(), right.size());
  for (Eigen::Index i = 0; i < matrix.cols(); ++i) matrix.col(i) = as_column(symmetric[i]);
  return as_list(matrix.ldlt().solve(as_column(right)));
}

double softened(double error, double scale) {
  return std::copysign(scale * std::sqrt(2 * (std::hypot(1.0, error / scale) - 1)), error);
}

}  // namespace scalecast
