import { Component, type ReactNode } from "react";
import { Notice } from "@/ui/Notice";
import { Page } from "@/ui/Page";

/** Keeps the other views within reach when one of them fails. */
export class Fault extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Page title="This view has failed">
        <Notice tone="bad">
          {`That is a fault in the dashboard: ${this.state.error.message}. Load the page again.`}
        </Notice>
      </Page>
    );
  }
}
