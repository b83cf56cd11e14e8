import { useState } from "react";
import { cache } from "@/api/cache";
import { signIn } from "@/api/token";
import { Brand } from "@/ui/Brand";
import { Field, Form } from "@/ui/Field";
import { Notice } from "@/ui/Notice";
import "./login.css";

export function Login({ refusal }: { refusal?: string }) {
  const [token, setToken] = useState("");
  function submit() {
    signIn(token.trim());
    cache.resetQueries(); // the same token may be tried again, once the server is back
  }
  return (
    <main className="login">
      <title>Sign in · APPLE</title>
      <Brand />
      <h1>A model registry that can take data back out.</h1>
      <Form className="card stack" onSubmit={submit}>
        <Field label="Token">
          <input
            type="password"
            required
            value={token}
            onChange={(e) => setToken(e.target.value)}
          />
        </Field>
        {refusal && <Notice tone="bad">{refusal}</Notice>}
        <button type="submit" className="primary">
          Sign in
        </button>
      </Form>
      <p className="muted small">
        The server’s first start left an admin’s token in the file <code>admin-token</code> in its
        home. <code>apple token create</code> makes others.
      </p>
    </main>
  );
}
